-- A consumer is a Subscribe stream or a Pull call, as one partition knows it.
--
-- Settling a delivery restarts the ack timeout of the consumer's later deliveries. Instead of
-- updating their leases, the consumer keeps checkpoints: when it settled which delivery.
local Partition = require('partition')
local Structs = require('structs')

local call, unpack_struct = redis.call, struct.unpack
local floor, max = math.floor, math.max

local CHECKPOINT = '>I7BI6' -- serial, index, time
local CHECKPOINT_BYTES = 14
local CHECKPOINTS_PER_TIMEOUT = 16

local Consumers = {}

Consumers.ID_LENGTH = 8

local function track(group, id, record)
  local consumer = {
    id = id,
    record = record,
    is_changed = false,
    -- Messages that this call removed from the consumer, and how many of them it processed.
    removed_count = 0,
    processed_count = 0,
    -- The earliest delivery that the consumer itself settled in this call.
    settled_serial = false,
    settled_index = 0,
  }
  group.consumers[id] = consumer
  return consumer
end

-- Returns the consumer with this id, or false.
function Consumers.find(group, id)
  local consumer = group.consumers[id]
  if consumer ~= nil then return consumer end
  local encoded = call('HGET', group.keys.consumers, id)
  if encoded then return track(group, id, Structs.decode_consumer(encoded)) end
  group.consumers[id] = false
  return false
end

-- Creates or updates a consumer. broker_id is '' for a Pull call, whose leases outlive any broker.
function Consumers.register(group, id, broker_id, name, ack_timeout)
  local consumer = Consumers.find(group, id)
  if not consumer then
    consumer = track(group, id, Structs.new_consumer())
    consumer.record.generation = group.partition.now_us
    consumer.record.is_pull = broker_id == ''
  end
  local record = consumer.record
  local state = broker_id == '' and 'left' or 'open'
  if state == 'open' and record.state ~= state then
    call('HSET', group.keys.streams, id, broker_id .. ' ' .. name)
  end
  record.state = state
  record.name = name
  record.ack_timeout = ack_timeout
  consumer.is_changed = true
  return consumer
end

function Consumers.get_in_flight_count(record)
  return record.leased_count - record.settled_count
end

-- Returns {generation, leased count, settled count, is isolated}.
function Consumers.get_counts(record)
  local is_isolated = record.is_isolated and 1 or 0
  return { record.generation, record.leased_count, record.settled_count, is_isolated }
end

local function is_delivered_before(serial, index, other_serial, other_index)
  return serial < other_serial or (serial == other_serial and index < other_index)
end

-- Restarts the ack timeout of the deliveries after the one with this serial and index.
function Consumers.renew_later_leases(consumer, serial, index)
  local earliest = consumer.settled_serial
  if not earliest or is_delivered_before(serial, index, earliest, consumer.settled_index) then
    consumer.settled_serial = serial
    consumer.settled_index = index
  end
  consumer.is_changed = true
end

-- Checkpoints increase in both delivery order and time. Those within a sixteenth of the ack timeout
-- are merged into the later one, so there are few and no lease expires early.
local function add_checkpoint(record, serial, index, now)
  local resolution = max(1, floor(record.ack_timeout / CHECKPOINTS_PER_TIMEOUT))
  local checkpoints, kept = record.checkpoints, ''
  for offset = 1, #checkpoints, CHECKPOINT_BYTES do
    local old_serial, old_index, time = unpack_struct(CHECKPOINT, checkpoints, offset)
    if not is_delivered_before(old_serial, old_index, serial, index) then break end
    if floor(time / resolution) == floor(now / resolution) then
      serial, index = old_serial, old_index
      break
    end
    if time + record.ack_timeout > now then
      kept = kept .. string.sub(checkpoints, offset, offset + CHECKPOINT_BYTES - 1)
    end
  end
  record.checkpoints = kept .. struct.pack(CHECKPOINT, serial, index, now)
end

-- Returns when the lease on the message at index expires.
function Consumers.get_lease_expiry(group, lease, index)
  local record = Consumers.find(group, lease.consumer_id).record
  local expiry = lease.deadline
  for offset = 1, #record.checkpoints, CHECKPOINT_BYTES do
    local serial, settled_index, time = unpack_struct(CHECKPOINT, record.checkpoints, offset)
    if
      time >= lease.started_at and is_delivered_before(serial, settled_index, lease.serial, index)
    then
      expiry = max(expiry, time + record.ack_timeout)
    end
  end
  if record.state == 'crashed' then return math.min(expiry, record.crashed_at) end
  return expiry
end

local function save_consumer(group, consumer)
  local record = consumer.record
  local has_leases = record.leased_count > record.settled_count
  if not has_leases then
    record.is_isolated = false
    record.checkpoints = ''
  elseif consumer.settled_serial then
    add_checkpoint(record, consumer.settled_serial, consumer.settled_index, group.partition.now)
  end
  if consumer.removed_count > 0 then
    local event = string.format(
      'settled %s %s %d %d %d %d %d %d',
      group.name,
      consumer.id,
      record.generation,
      record.settled_count,
      record.is_isolated and 1 or 0,
      consumer.removed_count,
      consumer.processed_count,
      consumer.settled_serial or 0
    )
    Partition.emit_event(group.partition, event)
  end
  if has_leases or record.state == 'open' then
    call('HSET', group.keys.consumers, consumer.id, Structs.encode_consumer(record))
  else
    call('HDEL', group.keys.consumers, consumer.id)
  end
  consumer.is_changed = false
  consumer.removed_count = 0
  consumer.processed_count = 0
  consumer.settled_serial = false
end

function Consumers.save(group)
  for _, consumer in pairs(group.consumers) do
    if consumer and consumer.is_changed then save_consumer(group, consumer) end
  end
end

return Consumers
