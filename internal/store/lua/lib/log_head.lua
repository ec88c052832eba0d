-- A cursor over the oldest entries of one log, which knows the entries that a group still needs.
local Delayed = require('delayed')
local Entry = require('entry')
local EntryID = require('entry_id')
local Group = require('group')
local Keys = require('keys')
local Log = require('log')
local Partition = require('partition')
local StreamGroups = require('stream_groups')
local Util = require('util')

local call = redis.call
local get_earlier, is_before = EntryID.get_earlier, EntryID.is_before

local READ_BYTES = 262144
-- Each trim also removes this many index members of entries that expired.
local EXTRA_PROMOTED_MEMBERS = 100

local LogHead = {}

-- Returns the id of the oldest entry that a group's dead or detached batches refer to, or nil.
function LogHead.get_oldest_pinned_id(partition, priority, group_name)
  if not Partition.uses_references(partition) then return nil end
  local keys = Keys.get_group_keys(partition.keys, group_name)
  local from, to = '(' .. priority, '(' .. priority + 1
  local oldest
  for _, key in ipairs({ keys.pins, keys.dead_pins }) do
    local pin = call('ZRANGE', key, from, to, 'BYLEX', 'LIMIT', '0', '1')[1]
    oldest = get_earlier(oldest, pin and EntryID.from_sort_key(pin))
  end
  return oldest
end

-- Finds the oldest entry that a group has read and still needs.
function LogHead.update_pending_id(head)
  local oldest
  for _, group in ipairs(head.groups) do
    local pinned_id = LogHead.get_oldest_pinned_id(head.partition, head.priority, group.name)
    oldest = get_earlier(oldest, StreamGroups.get_oldest_pending_id(head.key, group))
    oldest = get_earlier(oldest, pinned_id)
  end
  head.pending_id = oldest
end

function LogHead.open(partition, priority, limits)
  local key = Partition.get_log_key(partition, priority)
  local head = {
    partition = partition,
    priority = priority,
    key = key,
    groups = StreamGroups.list(key),
    entries = {},
    next_index = 1,
    read_from = '-',
    read_count = 1,
    removed_count = 0,
    dropped = {}, -- id, message count, ...
  }
  for _, group in ipairs(head.groups) do
    head.last_read_id = get_earlier(head.last_read_id, group['last-delivered-id'])
  end
  LogHead.update_pending_id(head)
  head.keeps_all = limits.keep_all or (limits.keep_unread and #head.groups == 0)
  return head
end

-- Returns the oldest entry that has not been removed, or nil.
function LogHead.peek(head)
  if head.next_index > #head.entries and head.read_from then
    local entries = call('XRANGE', head.key, head.read_from, '+', 'COUNT', head.read_count)
    local last = entries[#entries]
    head.entries = entries
    head.next_index = 1
    head.read_from = last and '(' .. last[1]
    if last then
      local log = head.partition.state.logs[head.priority]
      local max_count = Log.get_max_read_count(log, log.removed_count)
      local bytes = #entries * Entry.get_bytes(last[2])
      head.read_count = Log.get_next_read_count(#entries, bytes, READ_BYTES, max_count)
    end
  end
  return head.entries[head.next_index]
end

-- Returns whether every group has settled the entry with this id and all before it.
function LogHead.is_settled(head, id)
  if head.keeps_all or (head.last_read_id and is_before(head.last_read_id, id)) then
    return false
  end
  return not head.pending_id or is_before(id, head.pending_id)
end

-- Returns the bytes of the entries that every group has settled.
function LogHead.get_settled_bytes(head)
  if head.keeps_all then return 0 end
  local partition = head.partition
  local log = partition.state.logs[head.priority]
  local from = head.pending_id or (head.last_read_id and '(' .. head.last_read_id)
  local first_needed = from and Log.get_first_entry(partition, head.priority, from)
  if not first_needed then return log.bytes end
  local _, _, _, earlier_bytes = Entry.describe(first_needed[2], partition.state.is_plain)
  if earlier_bytes then return math.max(0, log.bytes - (log.written_bytes - earlier_bytes)) end
  local offset = Log.get_offset(partition, head.priority, first_needed) or log.removed_count
  return log.bytes * (offset - log.removed_count) / math.max(log.total_count - log.removed_count, 1)
end

-- Removes the oldest entry from the counts, and returns its bytes. LogHead.commit removes it from
-- Redis.
function LogHead.remove(head, is_settled)
  local partition, entry = head.partition, LogHead.peek(head)
  local log = partition.state.logs[head.priority]
  local count, bytes = Entry.describe(entry[2], partition.state.is_plain), Entry.get_bytes(entry[2])
  if not is_settled then
    Util.append(head.dropped, entry[1], count)
    partition.state.dropped_count = partition.state.dropped_count + count
  end
  if log.deleted_count > 0 then Log.record_first_entry(partition, head.priority, entry) end
  log.removed_count = math.min(log.removed_count + count, log.total_count)
  log.entry_count = log.entry_count - 1
  log.bytes = math.max(log.bytes - bytes, 0)
  partition.is_changed = true
  head.next_index = head.next_index + 1
  head.removed_count = head.removed_count + 1
  return bytes
end

-- Counts the dropped entries for each group that has not read them. The others count theirs in
-- find_expired_leases, after the new trim epoch.
local function count_dropped_entries(head)
  if head.pending_id then Log.start_trim_epoch(head.partition) end
  for _, stream_group in ipairs(head.groups) do
    local unread_count = 0
    for index = #head.dropped - 1, 1, -2 do
      if not is_before(stream_group['last-delivered-id'], head.dropped[index]) then break end
      unread_count = unread_count + head.dropped[index + 1]
    end
    local group = unread_count > 0 and Group.load(head.partition, stream_group.name)
    if group then
      Group.record_dropped(group, unread_count)
      Group.save_state(group)
    end
  end
end

function LogHead.commit(head)
  if head.removed_count == 0 then return end
  local partition, priority = head.partition, head.priority
  local log, first_entry = partition.state.logs[priority], LogHead.peek(head)
  call('XTRIM', head.key, 'MAXLEN', log.entry_count)
  if not first_entry or log.deleted_count > 0 then
    Log.record_first_entry(partition, priority, first_entry)
  end
  if #head.dropped > 0 then count_dropped_entries(head) end
  local max_count = head.removed_count + EXTRA_PROMOTED_MEMBERS
  Delayed.trim_promoted_index(partition, priority, first_entry and first_entry[1], max_count)
end

return LogHead
