-- flags: allow-oom
-- Ends a consumer, and releases the leases that were not sent to its subscriber.
-- Arguments:
--   1 id
--   2 grace_period  after which its other leases expire, or -1 to keep their deadlines
--   3 sent_serial   the last lease that was sent
--   4 cursor        the result of the previous call, or '0'
-- Results:
--   1 the next cursor, or '0'
local Consumers = require('consumers')
local GroupTransaction = require('group_transaction')
local Request = require('request')
local Settle = require('settle')

return GroupTransaction.define_function(function(group, request)
  local id = Request.read_text(request)
  local grace_period = Request.read_number(request)
  local sent_serial = Request.read_number(request)
  redis.call('HDEL', group.keys.streams, id)
  local consumer = Consumers.find(group, id)
  if not consumer then return '0' end
  if consumer.record.state == 'open' then
    consumer.record.state = grace_period < 0 and 'left' or 'crashed'
    consumer.record.crashed_at = request.now + grace_period
    consumer.is_changed = true
  end
  return Settle.release_unsent_leases(group, consumer, sent_serial, Request.read_text(request))
end)
