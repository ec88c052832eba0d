-- The steps by which a delivery ends.
local Batch = require('batch')
local Consumers = require('consumers')
local Group = require('group')
local KeyQueues = require('key_queues')
local Pending = require('pending')
local Util = require('util')

local call = redis.call
local DONE, READY, RETRYING = Batch.DONE, Batch.READY, Batch.RETRYING

local MAX_CANDIDATE_CREDIT = 10000

local Settle = {
  -- Who ends a delivery. The consumer's own actions renew its later leases, and what it has
  -- processed counts in its rate estimate.
  BY_BROKER = 0,
  RELEASED_BY_CONSUMER = 1,
  PROCESSED_BY_CONSUMER = 2,
}

-- Each processed message lets two poison candidates share a consumer, so that recovery from a mass
-- timeout accelerates. The next lease expiry resets the credit.
local function add_candidate_credit(group, processed_count)
  local state = group.state
  if state.copy_count == 0 and state.pending_reference_bytes == 0 then return end
  if state.candidate_credit == 0 and state.ready_count > 0 then Group.emit_ready(group) end
  state.candidate_credit =
    math.min(state.candidate_credit + 2 * processed_count, MAX_CANDIDATE_CREDIT)
end

-- Removes messages first..last of batch from the consumer that owns lease. The caller sets their
-- states.
function Settle.remove_lease(group, batch, first, last, lease, cause)
  local consumer = Consumers.find(group, lease.consumer_id)
  local count = last - first + 1
  consumer.record.settled_count = consumer.record.settled_count + count
  consumer.removed_count = consumer.removed_count + count
  consumer.is_changed = true
  if cause ~= Settle.BY_BROKER then Consumers.renew_later_leases(consumer, lease.serial, first) end
  if cause == Settle.PROCESSED_BY_CONSUMER then
    consumer.processed_count = consumer.processed_count + count
    add_candidate_credit(group, count)
  end
  Pending.mark_changed(group, batch)
  if not lease.key_lock_only then
    group.state.in_flight_count = group.state.in_flight_count - count
  end
  local ids = batch.released_consumer_ids
  if not ids or ids[#ids] ~= lease.consumer_id then
    batch.released_consumer_ids = Util.append(ids, lease.consumer_id)
  end
end

-- Marks messages as done for the group, and unlocks their keys.
function Settle.mark_done(group, batch, first, last)
  Pending.set_states(group, batch, first, last, DONE)
  KeyQueues.dequeue(group, batch, first, last)
end

-- Makes leased messages ready again without spending an attempt.
function Settle.release_lease(group, batch, first, last, lease, cause)
  Settle.remove_lease(group, batch, first, last, lease, cause)
  if lease.key_lock_only then
    Settle.mark_done(group, batch, first, last)
  else
    Pending.make_ready(group, batch, first, last)
  end
end

-- Removes unleased messages from the group's count of their state. The caller sets their states.
function Settle.remove_unleased(group, first, last, state)
  local field = state == READY and 'ready_count' or 'retrying_count'
  group.state[field] = group.state[field] - (last - first + 1)
end

-- Completes messages that another consumer has leased since. That consumer keeps their keys locked
-- until it settles them too.
local function complete_with_other_lease(group, batch, first, last, lease)
  for index = first, last do
    if Batch.get_key_hash(batch, index) then
      Pending.mark_changed(group, batch)
      local consumer_id, serial = lease.consumer_id, lease.serial
      local state =
        Batch.add_lease(batch, consumer_id, serial, lease.started_at, lease.deadline, true)
      Pending.set_states(group, batch, index, index, state)
      group.state.in_flight_count = group.state.in_flight_count - 1
    else
      Settle.remove_lease(group, batch, index, index, lease, Settle.BY_BROKER)
      Settle.mark_done(group, batch, index, index)
    end
  end
end

-- Completes a run of messages in any state but BLOCKED, for the lease with this serial. Returns how
-- many of them were not complete before.
function Settle.complete(group, batch, first, last, state, lease, serial, cause)
  if lease and lease.serial == serial then
    Settle.remove_lease(group, batch, first, last, lease, cause)
    Settle.mark_done(group, batch, first, last)
    if lease.key_lock_only then return 0 end
  elseif lease and not lease.key_lock_only then
    complete_with_other_lease(group, batch, first, last, lease)
  elseif state == READY or state == RETRYING then
    Settle.remove_unleased(group, first, last, state)
    Settle.mark_done(group, batch, first, last)
  else
    return 0
  end
  return last - first + 1
end

-- Completes messages first..last, or the whole batch, as if their consumers had not received them.
-- Returns how many it completed.
function Settle.discard(group, batch, first, last)
  local count = 0
  for from, to, state, lease in Batch.iterate_state_ranges(batch, first, last) do
    local serial = lease and lease.serial
    count = count + Settle.complete(group, batch, from, to, state, lease, serial, Settle.BY_BROKER)
  end
  return count
end

-- Releases a consumer's leases with a serial above sent_serial, which never reached its subscriber.
-- If it has crashed, its other leases expire. Handles one page, and returns the next cursor or '0'.
function Settle.release_unsent_leases(group, consumer, sent_serial, cursor)
  local record = consumer.record
  local has_crashed = record.state == 'crashed'
  if Consumers.get_in_flight_count(record) == 0 then return '0' end
  if record.last_serial <= sent_serial and not has_crashed then return '0' end
  local page = call('ZSCAN', group.keys.leases, cursor, 'MATCH', consumer.id .. '*', 'COUNT', '500')
  for item = 1, #page[2], 2 do
    local member = page[2][item]
    local batch = Pending.load(group, string.sub(member, Consumers.ID_LENGTH + 1))
    if batch then
      for first, last, _, lease in Batch.iterate_state_ranges(batch) do
        if lease and lease.consumer_id == consumer.id and lease.serial > sent_serial then
          Settle.release_lease(group, batch, first, last, lease, Settle.BY_BROKER)
        end
      end
    end
    if has_crashed then
      call('ZADD', group.keys.leases, 'LT', record.crashed_at, member)
      Group.emit_ready(group)
    end
  end
  return page[1]
end

return Settle
