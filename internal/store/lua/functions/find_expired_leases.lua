-- flags: allow-oom
-- Finds a bounded number of deliveries whose lease has expired or whose consumer has crashed. The
-- caller fails them; if it does not, they are found again shortly. After a new trim epoch, it first
-- completes the pending messages whose entries were removed.
-- Arguments: none.
-- Results:
--   1 for each delivery the list
--      1 batch name, 2 index from 0, 3 nonce, 4 salt, 5 serial, 6 attempt
--      7 earlier lease expiries, 8 isolation level, 9 whether the consumer crashed
--     10 whether it was the consumer's only delivery in this partition
--     11 whether the consumer cannot have had one in another partition, 12 the consumer's name
local Batch = require('batch')
local Consumers = require('consumers')
local Group = require('group')
local GroupTransaction = require('group_transaction')
local Log = require('log')
local Partition = require('partition')
local Pending = require('pending')
local Settle = require('settle')
local Util = require('util')

local call = redis.call
local to_integer = Util.to_integer

local MAX_COUNT = 250
local MAX_VISITED_MESSAGES = 10 * MAX_COUNT
local RECHECK_DELAY = 2000

-- Returns whether it has reached the log's first entry.
local function drop_removed_entries(group, priority)
  local partition, state = group.partition, group.state
  local key = Partition.get_log_key(partition, priority)
  local first_entry = Log.get_first_entry(partition, priority, '-')
  local from, to = state.trim_scan_cursors[priority], first_entry and '(' .. first_entry[1] or '+'
  local items = redis.pcall('XPENDING', key, group.name, from, to, MAX_COUNT, state.consumer_name)
  local visited_count = 0
  for _, item in ipairs(items) do
    if visited_count >= MAX_VISITED_MESSAGES then return false end
    local batch, first, last = Pending.find_by_entry(group, priority, item[1])
    if batch then
      Group.record_dropped(group, Settle.discard(group, batch, first, last))
      visited_count = visited_count + last - first + 1
    end
    state.trim_scan_cursors[priority] = '(' .. item[1]
  end
  return #items < MAX_COUNT
end

local function handle_trim_epoch(group)
  local is_complete = true
  for priority, log in ipairs(group.partition.state.logs) do
    if log and not drop_removed_entries(group, priority) then is_complete = false end
  end
  if is_complete then group.state.trim_epoch = group.partition.state.trim_epoch end
  group.is_changed = true
end

local function describe_expired_lease(group, batch, index, lease)
  local consumer = Consumers.find(group, lease.consumer_id)
  local record = consumer.record
  if Consumers.get_in_flight_count(record) > 1 then
    record.last_shared_serial = group.state.serial
    consumer.is_changed = true
  end
  local attempts, expiry_count, isolation_level = Batch.get_history(batch, index)
  return {
    batch.name,
    index - 1,
    batch.nonce,
    batch.salt,
    lease.serial,
    attempts + 1,
    expiry_count,
    isolation_level,
    to_integer(record.state == 'crashed'),
    to_integer(record.last_shared_serial < lease.serial),
    to_integer(record.is_pull or record.is_isolated),
    record.name,
  }
end

-- Adds a consumer's expired leases in a batch to results. Returns when to check them next, or 0.
local function collect_expired_leases(group, consumer_id, batch, results)
  local now, next_check = group.partition.now, 0
  for first, last, _, lease in Batch.iterate_state_ranges(batch) do
    for index = first, lease and lease.consumer_id == consumer_id and last or 0 do
      local expiry = Consumers.get_lease_expiry(group, lease, index)
      if expiry > now then
        next_check = Util.get_earlier_time(next_check, expiry)
      elseif lease.key_lock_only then
        Settle.release_lease(group, batch, index, index, lease, Settle.BY_BROKER)
      else
        Util.append(results, describe_expired_lease(group, batch, index, lease))
        next_check = Util.get_earlier_time(next_check, now + RECHECK_DELAY)
      end
    end
  end
  return next_check
end

return GroupTransaction.define_function(function(group, request)
  if group.state.trim_epoch ~= group.partition.state.trim_epoch then handle_trim_epoch(group) end
  local key = group.keys.leases
  local results, visited_count = {}, 0
  for _, member in
    ipairs(call('ZRANGE', key, '-inf', request.now, 'BYSCORE', 'LIMIT', '0', MAX_COUNT))
  do
    if #results >= MAX_COUNT or visited_count >= MAX_VISITED_MESSAGES then break end
    local consumer_id = string.sub(member, 1, Consumers.ID_LENGTH)
    local batch = Pending.load(group, string.sub(member, Consumers.ID_LENGTH + 1))
    local next_check = batch and collect_expired_leases(group, consumer_id, batch, results) or 0
    if next_check > 0 then
      call('ZADD', key, Util.format_integer(next_check), member)
    else
      call('ZREM', key, member)
    end
    visited_count = visited_count + (batch and #batch.states or 0)
  end
  return results
end)
