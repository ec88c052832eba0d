-- flags: allow-oom
-- Deletes entries whose messages have all expired, unless a group has them pending or refers to
-- them. Each group that has not read an entry counts its messages as expired.
-- Arguments:
--   1 priority
--   then entry ids, in order
-- Results:
--   1 the number of ids that were handled
local Delayed = require('delayed')
local Entry = require('entry')
local EntryID = require('entry_id')
local Group = require('group')
local Log = require('log')
local LogHead = require('log_head')
local Partition = require('partition')
local Request = require('request')
local StreamGroups = require('stream_groups')

local call = redis.call

-- One call's work in bytes read, with a fixed cost for each entry and group.
local BUDGET, GROUP_COST = 3000000, 1000

local function is_in_use(key, stream_groups, id)
  for _, group in ipairs(stream_groups) do
    if group.pinned_id and not EntryID.is_before(id, group.pinned_id) then return true end
    if group.pending > 0 and call('XPENDING', key, group.name, id, id, '1')[1] then return true end
  end
  return false
end

local function delete_entry(partition, priority, stream_groups, entry)
  local log, id = partition.state.logs[priority], entry[1]
  local count = Entry.describe(entry[2], partition.state.is_plain)
  call('XDEL', Partition.get_log_key(partition, priority), id)
  log.entry_count = log.entry_count - 1
  log.deleted_count = log.deleted_count + count
  log.bytes = math.max(log.bytes - Entry.get_bytes(entry[2]), 0)
  partition.is_changed = true
  for _, group in ipairs(stream_groups) do
    if EntryID.is_before(group['last-delivered-id'], id) then
      group.expired_count = group.expired_count + count
    end
  end
end

return Partition.define_function(function(partition, request)
  local priority = Request.read_number(request)
  local key = Partition.get_log_key(partition, priority)
  Log.sync(partition, priority)
  local stream_groups = StreamGroups.list(key)
  for _, group in ipairs(stream_groups) do
    group.pinned_id = LogHead.get_oldest_pinned_id(partition, priority, group.name)
    group.expired_count = 0
  end

  local handled_count, budget = 0, BUDGET
  while Request.has_more_args(request) and budget > 0 do
    local id = Request.read_text(request)
    local entry = not is_in_use(key, stream_groups, id) and Log.get_entry(partition, priority, id)
    if entry then
      delete_entry(partition, priority, stream_groups, entry)
      budget = budget - Entry.get_bytes(entry[2])
    end
    budget = budget - GROUP_COST * (#stream_groups + 4)
    handled_count = handled_count + 1
  end

  local first_entry = Log.get_first_entry(partition, priority, '-')
  Log.record_first_entry(partition, priority, first_entry)
  Delayed.trim_promoted_index(partition, priority, first_entry and first_entry[1], handled_count)
  for _, stream_group in ipairs(stream_groups) do
    local group = stream_group.expired_count > 0 and Group.load(partition, stream_group.name)
    if group then
      group.state.expired_count = group.state.expired_count + stream_group.expired_count
      group.is_changed = true
      Group.save_state(group)
    end
  end
  return handled_count
end)
