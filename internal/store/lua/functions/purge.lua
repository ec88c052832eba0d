-- flags: allow-oom
-- Deletes every message of a partition, and frees the idempotency keys of messages.
-- Arguments: none.
-- Results:
--   1 the number of stored and delayed messages
local Group = require('group')
local Keys = require('keys')
local Log = require('log')
local Partition = require('partition')
local StreamGroups = require('stream_groups')

local call = redis.call

local TEMPORARY_GROUP = 'leat purge'

-- Replaces a stream by an empty one with the same groups and last id. Redis frees the old one in
-- the background.
local function replace_stream(partition, priority, log)
  local key = Partition.get_log_key(partition, priority)
  local groups = StreamGroups.list(key)
  if log.entry_count == 0 and #groups == 0 then return end
  call('UNLINK', key)
  StreamGroups.create(key, TEMPORARY_GROUP, '0')
  call('XGROUP', 'DESTROY', key, TEMPORARY_GROUP)
  call('XSETID', key, log.last_id)
  for _, group in ipairs(groups) do
    StreamGroups.create(key, group.name, log.last_id)
  end
  log.entry_count = 0
  log.added_entry_count = 0
  Log.record_first_entry(partition, priority, nil)
end

return Partition.define_function(function(partition)
  local state = partition.state
  Log.sync_all(partition)
  local count = Partition.get_stored_count(partition) + state.delayed_count
  for priority, log in ipairs(state.logs) do
    if log then replace_stream(partition, priority, log) end
  end
  for _, group in ipairs(Group.load_all(partition)) do
    Group.clear_unsettled(group)
    Group.clear_dead_letters(group)
    Group.save_state(group)
  end
  Keys.unlink(partition.keys, { 'delayed_times', 'delayed', 'delayed_by_key', 'promoted' })
  state.delayed_count = 0
  state.delayed_bytes = 0
  state.next_expiry = 0
  state.purged_at = partition.now
  partition.is_changed = true
  Partition.emit_event(partition, 'log')
  return count
end)
