-- The Redis consumer groups of a log. Each leat group is one on every log of the partition.
local Util = require('util')

local call = redis.call

local StreamGroups = {}

-- Returns the XINFO GROUPS records as tables; none if the stream does not exist.
function StreamGroups.list(log_key)
  local groups = {}
  for index, record in ipairs(redis.pcall('XINFO', 'GROUPS', log_key)) do
    groups[index] = Util.to_map(record)
  end
  return groups
end

function StreamGroups.find(log_key, name)
  for _, group in ipairs(StreamGroups.list(log_key)) do
    if group.name == name then return group end
  end
  return nil
end

-- Creates the group after start_id, and the stream too. An existing group keeps its position.
function StreamGroups.create(log_key, name, start_id)
  local reply = redis.pcall('XGROUP', 'CREATE', log_key, name, start_id, 'MKSTREAM')
  if reply.err and not string.find(reply.err, 'BUSYGROUP', 1, true) then error(reply) end
end

-- Returns the id of the oldest pending entry of a group from list, or nil.
function StreamGroups.get_oldest_pending_id(log_key, group)
  if group.pending == 0 then return nil end
  return call('XPENDING', log_key, group.name, '-', '+', '1')[1][1]
end

return StreamGroups
