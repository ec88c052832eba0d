-- flags: allow-oom
-- Returns a group's counts. It writes only to record what other Redis clients have changed, and to
-- promote due retries.
-- Arguments: none.
-- Results:
--   1 ready, 2 in flight, 3 retrying, 4 dead
--   5 when the oldest unsettled message entered the log, or 0
--   6 acked, 7 retried, 8 dead-lettered, 9 expired, 10 dropped
--  11 when the next lease expires, or 0
--  12 when the next delayed message is due, or 0
local Delayed = require('delayed')
local Entry = require('entry')
local EntryID = require('entry_id')
local Group = require('group')
local GroupTransaction = require('group_transaction')
local Log = require('log')
local Partition = require('partition')
local Retries = require('retries')
local StreamGroups = require('stream_groups')
local Util = require('util')

local call = redis.call

local MAX_COUNTED_ENTRIES, MAX_COUNTED_BYTES = 50, 1048576

local function record_unsettled(totals, id)
  totals.oldest_time =
    Util.get_earlier_time(totals.oldest_time, math.min(EntryID.split(id), totals.now))
end

-- Entries of other clients have no offset. A few are counted; for more, Redis's estimate is used.
local function count_unread(partition, priority, stream_group, totals)
  local log, last_id = partition.state.logs[priority], stream_group['last-delivered-id']
  local count, bytes = 0, 0
  while count < MAX_COUNTED_ENTRIES and bytes < MAX_COUNTED_BYTES do
    local entry = Log.get_first_entry(partition, priority, '(' .. last_id)
    if not entry then return count end
    if count == 0 then record_unsettled(totals, entry[1]) end
    local offset = Log.get_offset(partition, priority, entry)
    if offset then
      local stored_count = log.total_count - log.removed_count - log.deleted_count
      return count + math.min(log.total_count - offset, stored_count)
    end
    last_id = entry[1]
    count = count + 1
    bytes = bytes + Entry.get_bytes(entry[2])
  end
  return math.max(count, math.min(stream_group.lag or log.entry_count, log.entry_count))
end

local function add_log(group, priority, totals)
  local key = Partition.get_log_key(group.partition, priority)
  local stream_group = StreamGroups.find(key, group.name)
  if not stream_group then return end
  local unread_count = count_unread(group.partition, priority, stream_group, totals)
  totals.ready = totals.ready + unread_count + group.state.pending_redrives[priority]
  if stream_group.pending == 0 then return end
  local _, oldest_id, _, consumers = unpack(call('XPENDING', key, group.name))
  record_unsettled(totals, oldest_id)
  for _, consumer in ipairs(consumers) do
    if consumer[1] ~= group.state.consumer_name then
      totals.in_flight = totals.in_flight + tonumber(consumer[2])
    end
  end
end

return GroupTransaction.define_function(function(group)
  local partition, state = group.partition, group.state
  -- A batch of retries that stay in the log is one member of the sorted set, for all its messages.
  if state.pending_reference_bytes > 0 and state.retrying_count > 0 then Retries.promote(group) end
  local totals = {
    now = partition.now,
    ready = state.ready_count + state.blocked_count + state.queued_redrive_count,
    in_flight = state.in_flight_count,
    oldest_time = 0,
  }
  Log.sync_all(partition)
  for priority, log in ipairs(partition.state.logs) do
    if log then add_log(group, priority, totals) end
  end
  local oldest_copy = state.copy_count > 0 and call('ZRANGE', group.keys.copy_order, '0', '0')[1]
  if oldest_copy then record_unsettled(totals, string.sub(oldest_copy, 1, 20) .. '-0') end
  local pin = state.pending_reference_bytes > 0 and call('ZRANGE', group.keys.pins, '0', '0')[1]
  if pin then record_unsettled(totals, EntryID.from_sort_key(pin)) end

  -- A retry is ready once it is due, even before it is promoted.
  local due_count = state.retrying_count > 0
      and call('ZCOUNT', group.keys.retries, '-inf', partition.now)
    or 0
  return totals.ready + due_count,
    totals.in_flight,
    state.retrying_count - due_count,
    state.dead_count,
    totals.oldest_time,
    state.acked_count,
    state.retried_count,
    state.dead_lettered_count,
    state.expired_count,
    state.dropped_count,
    Group.get_next_lease_expiry(group),
    Delayed.get_next_due_time(partition)
end)
