-- flags: no-writes
-- Lists records by name.
-- Arguments:
--   1 index      'topics' or 'groups'
--   2 from, 3 to the range of names, as ZRANGE BYLEX takes it
--   4 max_count
-- Results:
--   1 the names
--   2 their records
local Catalog = require('catalog')
local Request = require('request')
local Util = require('util')

return Catalog.define_function(function(catalog, request)
  local index, from, to, max_count = unpack(Request.read_list(request))
  local names =
    redis.call('ZRANGE', catalog.keys[index], from, to, 'BYLEX', 'LIMIT', '0', max_count)
  return names, Util.get_hash_values(catalog.keys.records, names)
end)
