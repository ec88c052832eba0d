-- flags: no-writes
-- Reads the record of a topic or a group.
-- Arguments:
--   1 name
--   2 earlier_uid  the uid of an earlier record with that name, or 0
-- Results:
--   1 the record, or ''
--   2 whether the earlier record was deleted
--   3 a uid for a new record
local Catalog = require('catalog')
local Request = require('request')

local call = redis.call

return Catalog.define_function(function(catalog, request)
  local name = Request.read_text(request)
  local earlier_uid = Request.read_text(request)
  local was_deleted = call('ZSCORE', catalog.keys.deleted, name .. ' ' .. earlier_uid)
  return call('HGET', catalog.keys.records, name) or '', was_deleted and 1 or 0, request.now_us
end)
