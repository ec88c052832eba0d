-- flags: allow-oom
-- Reads a log without a group. It writes only to record what other Redis clients have changed.
-- Arguments:
--   1 priority
--   2 start        the first id, as XRANGE takes it
--   3 is_backward
--   4 max_bytes    approximate
-- Results:
--   1 the partition's generation
--   2 a bit for each priority in use
--   3 the log's last id
--   4 its total count
--   5 its removed count
--   6 whether start is before the first entry of a trimmed log
--   7 the entries
--   8 the offset of the first entry, or -1
--   9 whether there may be more
--  10 when the next delayed message is due, or 0
local Delayed = require('delayed')
local Entry = require('entry')
local Log = require('log')
local Partition = require('partition')
local Request = require('request')
local Util = require('util')

local call = redis.call

local MAX_ENTRIES = 1000

local function read_entries(partition, priority, start, is_backward, max_bytes)
  local key, log = Partition.get_log_key(partition, priority), partition.state.logs[priority]
  local max_count = Log.get_max_read_count(log, log.removed_count)
  local entries, count, has_more = {}, 1, true
  while has_more and max_bytes > 0 and #entries < MAX_ENTRIES do
    local page
    if is_backward then
      page = call('XREVRANGE', key, start, '-', 'COUNT', count)
    else
      page = call('XRANGE', key, start, '+', 'COUNT', count)
    end
    local bytes = 0
    for _, entry in ipairs(page) do
      local _, raw_bytes = Entry.describe(entry[2], partition.state.is_plain)
      entries[#entries + 1] = entry
      bytes = bytes + raw_bytes
    end
    max_bytes = max_bytes - bytes
    has_more = #page == count
    if has_more then
      start = '(' .. page[#page][1]
      count = Log.get_next_read_count(count, bytes, max_bytes, max_count)
    end
  end
  return entries, has_more
end

local function is_before_first_entry(partition, priority, start)
  local key, id = Partition.get_log_key(partition, priority), string.gsub(start, '^%(', '')
  return #call('XREVRANGE', key, id, '-', 'COUNT', '1') == 0
end

return Partition.define_function(function(partition, request)
  local priority = Request.read_number(request)
  local start = Request.read_text(request)
  local is_backward = Request.read_boolean(request)
  local max_bytes = Request.read_number(request)
  local state = partition.state
  local mask = (state.logs[1] and 1 or 0) + 2 + (state.logs[3] and 4 or 0)
  local next_due = Delayed.get_next_due_time(partition)
  if not state.logs[priority] then
    return state.generation, mask, '0-0', 0, 0, 0, {}, -1, 0, next_due
  end

  local log = Log.sync(partition, priority)
  local entries, has_more = read_entries(partition, priority, start, is_backward, max_bytes)
  local is_trimmed = not is_backward
    and log.removed_count > 0
    and is_before_first_entry(partition, priority, start)
  return state.generation,
    mask,
    log.last_id,
    log.total_count,
    log.removed_count,
    Util.to_integer(is_trimmed),
    entries,
    entries[1] and Log.get_offset(partition, priority, entries[1]) or -1,
    Util.to_integer(has_more),
    next_due
end)
