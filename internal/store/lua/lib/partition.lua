-- Loads and saves a partition's state, and builds the reply of a partition function.
--
-- Every partition function takes two leading arguments:
--   origin     the caller's broker id, or '' if there is no other broker to notify
--   topic_uid
-- Its reply is {'stale'} if the state is missing or has another uid, {'newer'} if it has a newer
-- storage format, and otherwise {'ok', events, now, results...}.
local Keys = require('keys')
local Request = require('request')
local Structs = require('structs')

local call = redis.call
local byte = string.byte
local decode_partition, encode_partition = Structs.decode_partition, Structs.encode_partition

-- Added to the format byte, so that a broker that does not know log references refuses the
-- partition.
local USES_REFERENCES = 128
local NORMAL_PRIORITY = 2

local Partition = {}

Partition.NORMAL_PRIORITY = NORMAL_PRIORITY

-- Returns the partition, whose state is false if it does not exist; or nil for a newer format.
function Partition.load(state_key, request)
  local encoded = call('GET', state_key)
  if encoded and byte(encoded) % USES_REFERENCES > Request.STORAGE_FORMAT then return nil end
  local args = request.args
  request.arg_index = 2
  return {
    keys = Keys.get_partition_keys(state_key),
    state = encoded and decode_partition(encoded),
    origin = args[1],
    requested_uid = tonumber(args[2]),
    now = request.now,
    now_us = request.now_us,
    is_changed = false,
    events = '',
  }
end

-- Returns the partition and the request, or nil and the reply that rejects the call.
function Partition.open(keys, args)
  local request = Request.new(args)
  local partition = Partition.load(keys[1], request)
  if not partition then return nil, { 'newer' } end
  if not partition.state or partition.state.uid ~= partition.requested_uid then
    return nil, { 'stale' }
  end
  return partition, request
end

-- Saves the state, publishes the events, and returns the reply with these results.
function Partition.commit(partition, ...)
  if partition.is_changed then
    call('SET', partition.keys.state, encode_partition(partition.state))
  end
  local events = partition.events
  if events ~= '' and partition.origin ~= '' then
    call('SPUBLISH', partition.keys.events, partition.origin .. '\n' .. events)
  end
  return { 'ok', events, partition.now, ... }
end

-- Returns a function callback that calls handler(partition, request) and commits.
function Partition.define_function(handler)
  return function(keys, args)
    local partition, request_or_reply = Partition.open(keys, args)
    if not partition then return request_or_reply end
    return Partition.commit(partition, handler(partition, request_or_reply))
  end
end

function Partition.emit_event(partition, event)
  local events = partition.events
  partition.events = events == '' and event or events .. '\n' .. event
end

function Partition.uses_references(partition)
  return partition.state.format >= USES_REFERENCES
end

-- Must precede the first write of anything that docs/storage.md lists under "Log references".
function Partition.enable_references(partition)
  if Partition.uses_references(partition) then return end
  partition.state.format = partition.state.format + USES_REFERENCES
  partition.is_changed = true
end

function Partition.get_log_key(partition, priority)
  local external_stream = partition.state.external_stream
  if external_stream ~= '' and priority == NORMAL_PRIORITY then return external_stream end
  return partition.keys[priority]
end

-- Returns the bytes that count towards max_bytes.
function Partition.get_stored_bytes(partition)
  local state = partition.state
  local bytes = state.delayed_bytes + state.failed_bytes + state.dedup_bytes + state.old_dedup_bytes
  for priority = 1, 3 do
    local log = state.logs[priority]
    if log then bytes = bytes + log.bytes end
  end
  return bytes
end

-- Returns the number of messages in the logs.
function Partition.get_stored_count(partition)
  local count = 0
  for priority = 1, 3 do
    local log = partition.state.logs[priority]
    if log then count = count + log.total_count - log.removed_count - log.deleted_count end
  end
  return count
end

return Partition
