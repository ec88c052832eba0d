-- flags: allow-oom
-- Restarts the ack timeout of a consumer's deliveries after one that it settled in another
-- partition. Serials are times, so they are comparable across partitions.
-- Arguments:
--   1 consumer_id
--   2 serial       of the settled delivery
-- Results: none.
local Consumers = require('consumers')
local GroupTransaction = require('group_transaction')
local Request = require('request')

return GroupTransaction.define_function(function(group, request)
  local consumer = Consumers.find(group, Request.read_text(request))
  if consumer then Consumers.renew_later_leases(consumer, Request.read_number(request), 0) end
end)
