-- flags: no-writes
-- Finds a message that was published with a delay.
-- Arguments:
--   1 priority, 2 due time, 3 serial  from the message's id
-- Results:
--   1 the outcome, and after it:
--     'scheduled'  the fields of the entry that it will become, and their uncompressed bytes
--     'promoted'   the id of the only entry that can contain it
--     'missing'
local Delayed = require('delayed')
local Partition = require('partition')
local Request = require('request')

return Partition.define_function(function(partition, request)
  local priority = Request.read_number(request)
  local due = Request.read_number(request)
  local serial = Request.read_number(request)
  local message = Delayed.find(partition, priority, due, serial)
  if message then return 'scheduled', Delayed.build_entry(partition, { message }) end
  local entry_id = Delayed.find_promoted_entry_id(partition, priority, due, serial)
  if entry_id then return 'promoted', entry_id end
  return 'missing'
end)
