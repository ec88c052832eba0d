-- Describes a message for operators. A status is the list
--   {state, attempt, consumer name, last reason, serial, due time, nonce}
local Batch = require('batch')
local Consumers = require('consumers')
local Retries = require('retries')

-- The values of leat.v1.MessageState.
local MessageStatus = { READY = 2, IN_FLIGHT = 3, RETRYING = 4, DEAD = 5, DONE = 6 }

-- Returns the status of a message that no token can settle.
function MessageStatus.new(state, attempt, reason, serial)
  return { state, attempt or 0, '', reason or '', serial or 0, 0, 0 }
end

function MessageStatus.get(group, batch, index)
  local state = Batch.get_state(batch, index)
  if state == '' or state == Batch.DONE then return MessageStatus.new(MessageStatus.DONE) end
  local attempts, _, _, reason = Batch.get_history(batch, index)
  local lease = Batch.get_lease(batch, state)
  if lease then
    if lease.key_lock_only then return MessageStatus.new(MessageStatus.DONE) end
    local name = Consumers.find(group, lease.consumer_id).record.name
    local expiry = Consumers.get_lease_expiry(group, lease, index)
    local attempt = attempts + 1
    return { MessageStatus.IN_FLIGHT, attempt, name, reason, lease.serial, expiry, batch.nonce }
  end
  local due = state == Batch.RETRYING and Retries.get_due_time(group, batch, index) or 0
  if due > group.partition.now then
    return { MessageStatus.RETRYING, attempts, '', reason, 0, due, batch.nonce }
  end
  return { MessageStatus.READY, attempts, '', reason, 0, 0, batch.nonce }
end

-- Returns the status of an entry that another Redis client has pending. item is from XPENDING.
function MessageStatus.get_external(group, item)
  local consumer_name, idle_time, delivery_count = item[2], item[3], item[4]
  local serial = (group.partition.now - idle_time) * 1000
  return { MessageStatus.IN_FLIGHT, delivery_count, consumer_name, '', serial, 0, 0 }
end

return MessageStatus
