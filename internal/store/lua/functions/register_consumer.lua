-- flags: allow-oom
-- Registers a consumer, and releases the leases that its broker does not know of.
-- Arguments:
--   1 id, 2 broker_id ('' for a Pull), 3 name, 4 ack_timeout
--   5 received_serial  the last lease that reached the broker
--   6 generation, 7 settled_count  the consumer's, as the broker knows them
--   8 cursor           result 1 of the previous call, or '0'
-- Results:
--   1 the next cursor, or '0'
--   2 received_serial for the next call
--   3 the consumer's counts (consumers.lua)
local Consumers = require('consumers')
local GroupTransaction = require('group_transaction')
local Request = require('request')
local Settle = require('settle')

return GroupTransaction.define_function(function(group, request)
  local id, broker_id, name = unpack(Request.read_list(request, 3))
  local consumer = Consumers.register(group, id, broker_id, name, Request.read_number(request))
  local received_serial = Request.read_number(request)
  local generation = Request.read_number(request)
  local settled_count = Request.read_number(request)
  local record = consumer.record

  -- A failover has undone settlements. It is unknown which, so all messages are redelivered.
  if record.generation == generation and record.settled_count < settled_count then
    received_serial = 0
  end
  local cursor =
    Settle.release_unsent_leases(group, consumer, received_serial, Request.read_text(request))
  if cursor == '0' then record.last_serial = math.min(record.last_serial, received_serial) end
  GroupTransaction.flush(group)
  return cursor, received_serial, Consumers.get_counts(record)
end)
