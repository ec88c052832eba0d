-- flags: allow-oom
-- Moves a bounded number of due messages to the log, in the order of their due times.
-- Arguments:
--   1 pack_size  the most messages in an entry
--   2 salt
-- Results:
--   1 when the next delayed message is due, or 0
local Delayed = require('delayed')
local Partition = require('partition')
local Request = require('request')

return Partition.define_function(function(partition, request)
  local pack_size = Request.read_number(request)
  Delayed.promote(partition, pack_size, Request.read_number(request))
  return Delayed.get_next_due_time(partition)
end)
