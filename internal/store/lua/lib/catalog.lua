-- The catalog: the records of a namespace's topics and groups, and its live brokers.
-- A record's name is 'TOPIC' or 'TOPIC|GROUP'.
local Keys = require('keys')
local Request = require('request')

local call = redis.call

local Catalog = {}

-- Returns a function callback that calls handler(catalog, request).
-- Its reply is {'newer'}, or {'ok', '', now, the handler's results...}.
function Catalog.define_function(handler)
  return function(keys, args)
    local format = tonumber(call('GET', keys[1]))
    if format and format > Request.STORAGE_FORMAT then return { 'newer' } end
    local request = Request.new(args)
    local catalog = { keys = Keys.get_catalog_keys(keys[1]), exists = format ~= nil }
    return { 'ok', '', request.now, handler(catalog, request) }
  end
end

-- The event has no origin, so that the calling broker receives it too.
function Catalog.emit_event(catalog, event)
  call('SPUBLISH', catalog.keys.events, '\n' .. event)
end

return Catalog
