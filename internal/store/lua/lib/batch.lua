-- A pending batch is a group's delivery state for messages that it has read and not settled. It has
-- a state byte for each message: one of the constants below, or the slot of the message's lease.
--
-- kind      covers                                      name
-- entry     one log entry                               PRIORITY ENTRY_ID
-- range     consecutive entries of one message each     PRIORITY FIRST_ENTRY_ID
-- copy      one failed message, stored outside the log  its position, or after a redrive
--                                                       PRIORITY TIME-RANK '!\0'
-- detached  redriven messages of an entry or a range    PRIORITY DETACHED_TIME-RANK
--
-- A message's position is its batch's name, '.' and its index from 0 as a byte.
local Entry = require('entry')
local FailureTable = require('failure_table')

local pack, unpack_struct = struct.pack, struct.unpack
local byte, char, find, rep, sub = string.byte, string.char, string.find, string.rep, string.sub
local floor = math.floor

local DONE, READY, BLOCKED, RETRYING = '\1', '\2', '\3', '\4'
local FIRST_LEASE_STATE = 5
-- The consumer's id, the serial, the start of the ack timeout, the deadline, and key_lock_only.
local LEASE = '>c8I7I6I6B'
local LEASE_BYTES = 28
local KEY_HASH_BYTES, NO_KEY_HASH = Entry.KEY_HASH_BYTES, Entry.NO_KEY_HASH
local ZERO_DIGIT = byte('0')

local Batch = {
  DONE = DONE,
  READY = READY,
  BLOCKED = BLOCKED, -- in a key queue, or a redrive that has not entered one
  RETRYING = RETRYING,
  -- No entry id of a log has this time.
  DETACHED_TIME = '18446744073709551615',
  -- Isolation levels. A poison candidate is delivered in isolation unless the group has
  -- candidate_credit; at ISOLATED it always is.
  NOT_CANDIDATE = 0,
  CANDIDATE = 1,
  ISOLATED = 2,
}

function Batch.is_copy(batch)
  return batch.message_id ~= ''
end

function Batch.is_range(batch)
  return batch.entry_ids ~= '' and batch.message_id == ''
end

function Batch.get_priority(name)
  return byte(name) - ZERO_DIGIT
end

-- Returns the id of the first entry of a batch that is not a copy.
function Batch.get_source_id(batch)
  return batch.source_id or sub(batch.name, 2)
end

function Batch.get_position(batch, index)
  if batch.message_id ~= '' then return batch.name end
  return batch.name .. '.' .. char(index - 1)
end

-- Returns the id of a message's entry, or '' if that is the one in the batch's name.
function Batch.get_entry_id(batch, index)
  local width = #batch.entry_ids / #batch.states
  if width == 0 then return batch.source_id or '' end
  return sub(batch.entry_ids, (index - 1) * width + 1, index * width)
end

-- Returns the hash of a message's ordering key, or nil.
function Batch.get_key_hash(batch, index)
  local hash = sub(batch.key_hashes, (index - 1) * KEY_HASH_BYTES + 1, index * KEY_HASH_BYTES)
  if hash == '' or hash == NO_KEY_HASH then return nil end
  return hash
end

function Batch.get_state(batch, index)
  return sub(batch.states, index, index)
end

-- Returns a message's spent attempts, lease expiry count, isolation level and last failure reason.
function Batch.get_history(batch, index)
  if batch.failure_slots then
    local attempts, expiry_count, isolation_level, _, reason = FailureTable.get(batch, index)
    if attempts then return attempts, expiry_count, isolation_level, reason end
  end
  local isolation_level = Batch.NOT_CANDIDATE
  if batch.is_poison_candidate then
    isolation_level = batch.needs_isolation and Batch.ISOLATED or Batch.CANDIDATE
  end
  return batch.attempts, batch.expiry_count, isolation_level, batch.reason
end

-- Returns the first ready message's index and isolation level, or nil. With isolation_level, only
-- messages of that level are considered.
function Batch.find_ready(batch, isolation_level)
  local index = find(batch.states, READY, 1, true)
  while index do
    local _, _, level = Batch.get_history(batch, index)
    if not isolation_level or level == isolation_level then return index, level end
    index = batch.failure_slots and find(batch.states, READY, index + 1, true)
  end
  return nil
end

-- Returns the lease that a state refers to, or nil. A lease with key_lock_only is on a message that
-- was acknowledged with an earlier token: it only keeps the ordering key locked.
function Batch.get_lease(batch, state)
  local slot = byte(state) - FIRST_LEASE_STATE
  if slot < 0 then return nil end
  local consumer_id, serial, started_at, deadline, key_lock_only =
    unpack_struct(LEASE, batch.leases, slot * LEASE_BYTES + 1)
  return {
    consumer_id = consumer_id,
    serial = serial,
    started_at = started_at,
    deadline = deadline,
    key_lock_only = key_lock_only == 1,
  }
end

-- Stores a lease in the first unused slot, and returns the state that refers to it.
function Batch.add_lease(batch, consumer_id, serial, started_at, deadline, key_lock_only)
  local lease = pack(LEASE, consumer_id, serial, started_at, deadline, key_lock_only and 1 or 0)
  local code = FIRST_LEASE_STATE
  if batch.leases == '' then
    batch.leases = lease
    return char(code)
  end
  while find(batch.states, char(code), 1, true) do
    code = code + 1
  end
  local offset = (code - FIRST_LEASE_STATE) * LEASE_BYTES
  batch.leases = sub(batch.leases, 1, offset)
    .. lease
    .. sub(batch.leases, offset + LEASE_BYTES + 1)
  return char(code)
end

function Batch.has_lease_of(batch, consumer_id)
  local offset = find(batch.leases, consumer_id, 1, true)
  while offset do
    local state = char(FIRST_LEASE_STATE + floor((offset - 1) / LEASE_BYTES))
    if find(batch.states, state, 1, true) then return true end
    offset = find(batch.leases, consumer_id, offset + 1, true)
  end
  return false
end

-- Returns the last index, the state and the lease, if any, of the run of equal states that starts
-- at first and ends at max_last at the latest; or nil if there is none.
function Batch.get_state_range(batch, first, max_last)
  local states = batch.states
  local last = max_last < #states and max_last or #states
  if first > last then return nil end
  local state = sub(states, first, first)
  if first < last and sub(states, first, last) ~= rep(state, last - first + 1) then
    local code = byte(state)
    last = first
    while byte(states, last + 1) == code do
      last = last + 1
    end
  end
  return last, state, Batch.get_lease(batch, state)
end

-- Iterates over the runs of equal states in first..last, or in the whole batch. Yields the first
-- and last index, the state, and the lease if there is one. The loop may change the states of that
-- run.
function Batch.iterate_state_ranges(batch, first, last)
  first = first or 1
  last = last or #batch.states
  return function()
    local range_first = first
    local range_last, state, lease = Batch.get_state_range(batch, first, last)
    if not range_last then return nil end
    first = range_last + 1
    return range_first, range_last, state, lease
  end
end

return Batch
