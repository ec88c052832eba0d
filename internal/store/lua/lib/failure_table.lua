-- The failures of messages that stay in the log because Redis has no memory for a copy. The owner,
-- a pending batch or a dead batch, has a byte for each message in failure_slots: 0, or the index of
-- a failure. Messages that failed alike share one, so a batch grows by about a byte a message.
local byte, char, find, rep, sub = string.byte, string.char, string.find, string.rep, string.sub

-- The fields of a stored failure.
local ATTEMPTS, EXPIRY_COUNT, ISOLATION_LEVEL, DUE, REASON_INDEX = 1, 2, 3, 4, 5
local MAX_REASON_BYTES_PER_TABLE = 1024
local OMITTED_REASON = 'the reason was not stored because Redis was near its maxmemory'

local FailureTable = {}

local function decode(owner)
  if not owner.failure_list then
    if owner.failures and owner.failures ~= '' then
      owner.failure_list, owner.reason_list = cmsgpack.unpack(owner.failures)
    else
      owner.failure_list, owner.reason_list = {}, {}
    end
  end
  return owner.failure_list, owner.reason_list
end

-- Must precede encoding the owner.
function FailureTable.encode(owner)
  if owner.failure_list then
    owner.failures = cmsgpack.pack(owner.failure_list, owner.reason_list)
  end
end

-- Returns a message's attempts, lease expiry count, isolation level, retry time and reason; or nil.
function FailureTable.get(owner, index)
  local slot = owner.failure_slots and byte(owner.failure_slots, index)
  if not slot or slot == 0 then return nil end
  local failures, reasons = decode(owner)
  local failure = failures[slot]
  local reason = reasons[failure[REASON_INDEX]] or OMITTED_REASON
  return failure[ATTEMPTS], failure[EXPIRY_COUNT], failure[ISOLATION_LEVEL], failure[DUE], reason
end

local function set_slot(owner, index, slot)
  local slots = owner.failure_slots
  owner.failure_slots = sub(slots, 1, index - 1) .. char(slot) .. sub(slots, index + 1)
end

function FailureTable.clear(owner, index)
  set_slot(owner, index, 0)
end

-- Returns the index of reason, which is added if it fits; or 0.
local function add_reason(reasons, reason)
  local bytes = #reason
  for index, stored in ipairs(reasons) do
    if stored == reason then return index end
    bytes = bytes + #stored
  end
  if bytes > MAX_REASON_BYTES_PER_TABLE then return 0 end
  reasons[#reasons + 1] = reason
  return #reasons
end

-- Records the failure of one of message_count messages. failure has attempts, expiry_count,
-- isolation_level, due and reason. The retry may be made up to failure.due_tolerance later.
function FailureTable.set(owner, message_count, index, failure)
  local failures, reasons = decode(owner)
  local reason_index = add_reason(reasons, failure.reason)
  if not owner.failure_slots or owner.failure_slots == '' then
    owner.failure_slots = rep('\0', message_count)
  end
  for slot, stored in ipairs(failures) do
    if
      stored[ATTEMPTS] == failure.attempts
      and stored[EXPIRY_COUNT] == failure.expiry_count
      and stored[ISOLATION_LEVEL] == failure.isolation_level
      and stored[REASON_INDEX] == reason_index
      and stored[DUE] >= failure.due
      and stored[DUE] <= failure.due + failure.due_tolerance
    then
      set_slot(owner, index, slot)
      return
    end
  end
  set_slot(owner, index, 0)
  local free_slot = 1
  while find(owner.failure_slots, char(free_slot), 1, true) do
    free_slot = free_slot + 1
  end
  failures[free_slot] = {
    failure.attempts,
    failure.expiry_count,
    failure.isolation_level,
    failure.due + math.floor(failure.due_tolerance / 2),
    reason_index,
  }
  set_slot(owner, index, free_slot)
end

return FailureTable
