-- flags: allow-oom
-- Completes messages for a group.
-- Arguments:
--   1 reason  'dropped' and 'filtered' complete only the token's own delivery; 'expired' also a
--             message that is not leased; 'acked' a message in any state but dead
--   then TokenRanges
-- Results:
--   1 the partition's stored bytes
local Batch = require('batch')
local Group = require('group')
local GroupTransaction = require('group_transaction')
local KeyQueues = require('key_queues')
local Partition = require('partition')
local Pending = require('pending')
local Request = require('request')
local Settle = require('settle')
local TokenRanges = require('token_ranges')

local function complete_run(group, reason, range, batch, first, last, state, lease)
  if reason == 'acked' then
    local cause = Settle.PROCESSED_BY_CONSUMER
    return Settle.complete(group, batch, first, last, state, lease, range.serial, cause)
  end
  local is_own_delivery = lease and lease.serial == range.serial
  if not is_own_delivery and (lease or reason ~= 'expired') then return 0 end
  if state ~= Batch.BLOCKED then return Settle.discard(group, batch, first, last) end
  -- Each expired message can unblock the next.
  local count = 0
  for index = first, last do
    KeyQueues.release_key_locks(group)
    count = count + Settle.discard(group, batch, index, index)
  end
  return count
end

-- A late Ack follows messages that have been copied out of the log.
local function complete_copies(group, reason, range, first, last)
  if group.state.copy_count == 0 or string.find(range.batch_name, '[.!]') then return 0 end
  local names = {}
  for index = first, last do
    names[#names + 1] = range.batch_name .. '.' .. string.char(index - 1)
  end
  Pending.load_all(group, names)
  local count = 0
  for _, name in ipairs(names) do
    local copy = TokenRanges.get_batch(group, name, range.nonce)
    if copy then
      local lease = Batch.get_lease(copy, copy.states)
      count = count + complete_run(group, reason, range, copy, 1, 1, copy.states, lease)
    end
  end
  return count
end

local function complete_range(group, reason, range)
  local batch = TokenRanges.get_batch(group, range.batch_name, range.nonce)
  if not batch then return complete_copies(group, reason, range, range.first, range.last) end
  local count, first = 0, range.first
  local last, state, lease = Batch.get_state_range(batch, first, range.last)
  while last do
    if state == Batch.DONE then
      count = count + complete_copies(group, reason, range, first, last)
    else
      count = count + complete_run(group, reason, range, batch, first, last, state, lease)
    end
    first = last + 1
    last, state, lease = Batch.get_state_range(batch, first, range.last)
  end
  return count
end

return GroupTransaction.define_function(function(group, request)
  local reason, state = Request.read_text(request), group.state
  local count = 0
  for _, range in ipairs(TokenRanges.read(group, request, 0)) do
    count = count + complete_range(group, reason, range)
  end
  if reason == 'acked' then
    state.acked_count = state.acked_count + count
  elseif reason == 'expired' then
    state.expired_count = state.expired_count + count
  elseif reason == 'dropped' and count > 0 then
    Group.record_dropped(group, count)
  end
  GroupTransaction.flush(group)
  return Partition.get_stored_bytes(group.partition)
end)
