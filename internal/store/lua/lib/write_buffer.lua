-- Collects a group's index writes, so that a call sends one command for each key and operation.
local Partition = require('partition')
local Util = require('util')

local append, call_chunked = Util.append, Util.call_chunked

local WriteBuffer = {}

-- In execution order: a lease is added before it can be removed, and an old copy's id is deleted
-- before a new copy takes it.
local operations = {}

local function define_operation(command, key_name, option)
  operations[#operations + 1] = { command, key_name, option }
  return #operations
end

WriteBuffer.SET_BATCH = define_operation('HSET', 'batches')
WriteBuffer.DELETE_BATCH = define_operation('HDEL', 'batches')
WriteBuffer.ADD_LEASE = define_operation('ZADD', 'leases', 'LT')
WriteBuffer.REMOVE_LEASE = define_operation('ZREM', 'leases')
WriteBuffer.ADD_READY = define_operation('ZADD', 'ready')
WriteBuffer.REMOVE_READY = define_operation('ZREM', 'ready')
WriteBuffer.ADD_RANGE = define_operation('ZADD', 'ranges')
WriteBuffer.REMOVE_RANGE = define_operation('ZREM', 'ranges')
WriteBuffer.ADD_RETRY = define_operation('ZADD', 'retries', 'LT')
WriteBuffer.REMOVE_RETRY = define_operation('ZREM', 'retries')
WriteBuffer.ADD_PIN = define_operation('ZADD', 'pins')
WriteBuffer.REMOVE_PIN = define_operation('ZREM', 'pins')
WriteBuffer.DELETE_COPY_BODY = define_operation('HDEL', 'copy_bodies')
WriteBuffer.DELETE_COPY_ID = define_operation('HDEL', 'copy_ids')
WriteBuffer.REMOVE_COPY_ORDER = define_operation('ZREM', 'copy_order')
WriteBuffer.SET_COPY_BODY = define_operation('HSET', 'copy_bodies')
WriteBuffer.SET_COPY_ID = define_operation('HSET', 'copy_ids')
WriteBuffer.ADD_COPY_ORDER = define_operation('ZADD', 'copy_order')

-- The operation ACK_ENTRY + priority is XACK on that priority's log.
WriteBuffer.ACK_ENTRY = #operations

-- Adds one or two arguments to an operation's command.
function WriteBuffer.add(group, operation, first, second)
  local writes = group.writes
  if not writes then
    writes = {}
    group.writes = writes
  end
  writes[operation] = append(writes[operation], first, second)
end

function WriteBuffer.flush(group)
  local writes = group.writes
  if not writes then return end
  group.writes = false
  for index = 1, #operations do
    if writes[index] then
      local operation = operations[index]
      call_chunked(operation[1], group.keys[operation[2]], writes[index], operation[3])
    end
  end
  for priority = 1, 3 do
    local ids = writes[#operations + priority]
    if ids then
      call_chunked('XACK', Partition.get_log_key(group.partition, priority), ids, group.name)
    end
  end
end

return WriteBuffer
