-- The sources of one fetch: for each priority the batches in the ready set and then the log, and
-- for each isolation level the poison candidates.
local Batch = require('batch')
local Entry = require('entry')
local EntryID = require('entry_id')
local Log = require('log')
local Partition = require('partition')
local Pending = require('pending')
local RecentPacks = require('recent_packs')
local Redrive = require('redrive')
local StreamGroups = require('stream_groups')
local TrackEntries = require('track_entries')
local Util = require('util')

local call = redis.call
local ceil, floor, max, min = math.ceil, math.floor, math.max, math.min
local format_integer = Util.format_integer

-- Costs in microseconds, approximately. They come off a fetch's work_budget.
local ENTRY_COST, KEY_COST, READY_BATCH_COST, REDRIVE_COST = 4, 2, 5, 12
local MAX_READY_PAGE = 128

local ReadyQueues = {}

-- A queue is a list of batches. number is a priority or a queue of poison candidates.
function ReadyQueues.new(group, number)
  local isolation_level = max(number - 3, Batch.NOT_CANDIDATE)
  return {
    number = number,
    isolation_level = isolation_level,
    next_index = 1,
    is_ready_set_exhausted = group.state.ready_count == 0,
    is_log_exhausted = isolation_level ~= Batch.NOT_CANDIDATE,
    is_exhausted = false,
    read_count = 1,
    messages_per_entry = 1,
  }
end

local function read_ready_set(fetch, queue, credit)
  local group = fetch.group
  local count = min(3 * #queue + 2, MAX_READY_PAGE, credit)
  local from = format_integer(queue.number * Pending.QUEUE_SCORE_RANGE)
  local to = '(' .. format_integer((queue.number + 1) * Pending.QUEUE_SCORE_RANGE)
  local names = call('ZRANGE', group.keys.ready, from, to, 'BYSCORE', 'LIMIT', #queue, count)
  Pending.load_all(group, names)
  for _, name in ipairs(names) do
    queue[#queue + 1] = group.batches[name]
  end
  queue.is_ready_set_exhausted = #names < count
  fetch.work_budget = fetch.work_budget - READY_BATCH_COST * #names
end

-- Returns up to count unread entries, or nil if the read must be repeated.
local function read_stream_group(group, priority, count)
  local key = Partition.get_log_key(group.partition, priority)
  local name, consumer_name = group.name, group.state.consumer_name
  count = format_integer(count)
  local reply =
    redis.pcall('XREADGROUP', 'GROUP', name, consumer_name, 'COUNT', count, 'STREAMS', key, '>')
  if not reply then return {} end
  if not reply.err then return reply[1][2] end
  -- Another client has removed the stream or the consumer group.
  if not string.find(reply.err, 'NOGROUP', 1, true) then error(reply) end
  StreamGroups.create(key, name, '0')
  group.state.read_offsets[priority] = 0
  return nil
end

-- Reads up to count entries, step at a time, until the fetch's byte budget is used. Returns them
-- and whether the log has no more; or nil if the read must be repeated.
local function read_entries(fetch, priority, count, step)
  local entries = read_stream_group(fetch.group, priority, min(count, step))
  if not entries then return nil end
  local requested_count, measured_count, bytes = min(count, step), 0, 0
  while #entries == requested_count and requested_count < count do
    for index = measured_count + 1, #entries do
      bytes = bytes + Entry.get_bytes(entries[index][2])
    end
    measured_count = #entries
    if bytes >= fetch.byte_budget then break end
    requested_count = min(requested_count + step, count)
    for _, entry in ipairs(read_stream_group(fetch.group, priority, requested_count - #entries)) do
      entries[#entries + 1] = entry
    end
  end
  return entries, #entries < requested_count
end

local function read_recent_packs(fetch, priority, credit, byte_credit)
  local group = fetch.group
  local log, read_offset = group.partition.state.logs[priority], group.state.read_offsets[priority]
  -- read_offset is the group's position only after a read, and only among leat's own entries.
  return priority == Partition.NORMAL_PRIORITY
    and group.partition.state.groups_caught_up
    and read_offset > 0
    and read_offset < log.total_count
    and log.external_id == ''
    and RecentPacks.read(group, fetch.cache_tag, credit, byte_credit)
end

local function read_log(fetch, queue, credit, byte_credit)
  local group, priority = fetch.group, queue.number
  local state, log = group.state, group.partition.state.logs[priority]
  local has_redrives = state.pending_redrives[priority] > 0
  local entries = not has_redrives and read_recent_packs(fetch, priority, credit, byte_credit)
  local contents = not entries and fetch.contents
  local is_at_end = false
  if not entries then
    local needed_count = ceil(credit / queue.messages_per_entry)
    local count = max(1, min(queue.read_count, needed_count, floor(fetch.work_budget / ENTRY_COST)))
    local step = Log.get_max_read_count(log, state.read_offsets[priority])
    if has_redrives then
      local batches
      count, batches = Redrive.advance_pending(group, priority, min(count, step))
      for _, batch in ipairs(batches or {}) do
        queue[#queue + 1] = batch
        fetch.work_budget = fetch.work_budget - REDRIVE_COST * #batch.states
      end
      if count == 0 then return end
    end
    if not fetch.may_read_log then
      queue.is_log_exhausted = true
      return
    end
    entries, is_at_end = read_entries(fetch, priority, count, step)
    if not entries then return end
  end
  if #entries == 0 then
    queue.is_log_exhausted = true
    return
  end

  local count, bytes, keyed_count =
    TrackEntries.track(group, priority, entries, fetch, queue, contents)
  local last_id = entries[#entries][1]
  local _, sequence = EntryID.split(last_id)
  state.read_offsets[priority] = sequence
  queue.is_log_exhausted = not has_redrives and (is_at_end or last_id == log.last_id)
  queue.read_count = Log.get_next_read_count(#entries, bytes, byte_credit - bytes)
  queue.messages_per_entry = count / #entries
  fetch.work_budget = fetch.work_budget - ENTRY_COST * #entries - KEY_COST * keyed_count
  fetch.byte_budget = fetch.byte_budget - bytes
end

local function may_read_log(fetch, queue)
  local state = fetch.group.state
  return not queue.is_log_exhausted
    and state.blocked_count < fetch.max_blocked_count
    and (fetch.may_read_log or state.pending_redrives[queue.number] > 0)
end

-- Returns the queue's oldest batch that has a ready message, or nil. credit and byte_credit size
-- reads.
function ReadyQueues.get_next_batch(fetch, queue, credit, byte_credit)
  while true do
    local batch = queue[queue.next_index]
    if batch then
      if Batch.find_ready(batch, queue.isolation_level) then return batch end
      queue.next_index = queue.next_index + 1
      -- Saving moves it to a queue of poison candidates, which this fetch has not seen it in.
      if batch.failure_slots and Batch.find_ready(batch) then fetch.has_more = true end
    elseif queue.is_ready_set_exhausted and not may_read_log(fetch, queue) then
      queue.is_exhausted = true
      return nil
    elseif fetch.work_budget <= 0 or fetch.byte_budget <= 0 then
      return nil
    elseif queue.is_ready_set_exhausted then
      read_log(fetch, queue, credit, byte_credit)
    else
      read_ready_set(fetch, queue, credit)
    end
  end
end

-- Returns whether the queue may have a ready message. It does not read the log.
function ReadyQueues.may_have_more(fetch, queue)
  if queue.is_exhausted then return false end
  if may_read_log(fetch, queue) then return true end
  return ReadyQueues.get_next_batch(fetch, queue, 1, 1) ~= nil or not queue.is_exhausted
end

return ReadyQueues
