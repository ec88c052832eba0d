-- flags: allow-oom
-- Deletes a partition, some groups in each call. An external stream remains, with its consumer
-- groups.
-- Arguments: none.
-- Results:
--   1 whether groups remain
local Keys = require('keys')
local Partition = require('partition')

local call = redis.call

local MAX_GROUPS_PER_CALL = 100

return Partition.define_function(function(partition)
  for _, name in ipairs(call('SPOP', partition.keys.groups, MAX_GROUPS_PER_CALL)) do
    Keys.unlink(Keys.get_group_keys(partition.keys, name), Keys.GROUP_KEY_NAMES)
    Partition.emit_event(partition, 'reset ' .. name)
  end
  if call('EXISTS', partition.keys.groups) == 1 then return 1 end
  Keys.unlink(partition.keys, Keys.PARTITION_KEY_NAMES)
  Partition.emit_event(partition, 'log')
  return 0
end)
