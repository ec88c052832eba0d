-- flags: no-writes
-- Lists a page of a group's open streams.
-- Arguments:
--   1 cursor  result 1 of the previous call, or '0'
-- Results:
--   1 the next cursor, or '0'
--   2 for each stream the list {consumer id, 'BROKER NAME', in-flight count}
local Consumers = require('consumers')
local GroupTransaction = require('group_transaction')
local Request = require('request')

return GroupTransaction.define_function(function(group, request)
  local page = redis.call('HSCAN', group.keys.streams, Request.read_text(request), 'COUNT', '500')
  local streams = {}
  for index = 1, #page[2], 2 do
    local id, owner = page[2][index], page[2][index + 1]
    local consumer = Consumers.find(group, id)
    streams[#streams + 1] =
      { id, owner, consumer and Consumers.get_in_flight_count(consumer.record) or 0 }
  end
  return page[1], streams
end)
