-- Opens a group for a function call, and writes what the call has changed.
--
-- Every group function takes two more leading arguments after those of partition.lua:
--   group_name
--   group_uid
local Consumers = require('consumers')
local DeadBatches = require('dead_batches')
local DeadLetters = require('dead_letters')
local Group = require('group')
local KeyQueues = require('key_queues')
local Partition = require('partition')
local Pending = require('pending')

local GroupTransaction = {}

-- Writes all changes so far. The group stays usable.
function GroupTransaction.flush(group)
  if group.released_positions then KeyQueues.release_key_locks(group) end
  if group.new_dead_letters then DeadLetters.save(group) end
  if group.dead_batches then DeadBatches.save(group) end
  Pending.save(group)
  Consumers.save(group)
  Group.save_state(group)
end

local function commit(group, ...)
  if group.is_changed or group.writes then
    GroupTransaction.flush(group)
  else
    Consumers.save(group)
  end
  return Partition.commit(group.partition, ...)
end

-- Returns a function callback that calls handler(group, request) and commits.
function GroupTransaction.define_function(handler)
  return function(keys, args)
    local partition, request_or_reply = Partition.open(keys, args)
    if not partition then return request_or_reply end
    local group = Group.load(partition, args[3])
    if not group or group.state.uid ~= tonumber(args[4]) then return { 'stale' } end
    request_or_reply.arg_index = 4
    return commit(group, handler(group, request_or_reply))
  end
end

return GroupTransaction
