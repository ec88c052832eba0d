-- flags: allow-oom
-- Deletes a group from a partition.
-- Arguments: none.
-- Results: none.
local Group = require('group')
local GroupTransaction = require('group_transaction')
local Keys = require('keys')
local Partition = require('partition')

return GroupTransaction.define_function(function(group)
  local partition = group.partition
  Group.clear_unsettled(group)
  Group.clear_dead_letters(group)
  Keys.unlink(group.keys, { 'streams', 'state' })
  group.is_changed = false
  redis.call('SREM', partition.keys.groups, group.name)
  for priority, log in ipairs(partition.state.logs) do
    if log then
      redis.pcall('XGROUP', 'DESTROY', Partition.get_log_key(partition, priority), group.name)
    end
  end
end)
