-- flags: no-writes
-- Lists the topics that have a source list.
-- Arguments: none.
-- Results:
--   1 their names
local Catalog = require('catalog')

return Catalog.define_function(function(catalog)
  return redis.call('SMEMBERS', catalog.keys.source_topics)
end)
