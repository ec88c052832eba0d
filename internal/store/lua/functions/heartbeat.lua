-- flags: allow-oom
-- Records that a broker is alive or has stopped, and removes the brokers that are dead.
-- Arguments:
--   1 broker_id
--   2 is_stopping
--   3 broker_ttl  how long a silent broker stays listed, or 0 to remove none
-- Results:
--   1 whether the broker was not listed before
--   2 the ids of the listed brokers
local Catalog = require('catalog')
local Request = require('request')
local Util = require('util')

local call = redis.call

-- How long a deletion can be told from a loss of data.
local DELETION_RETENTION = 3600000

return Catalog.define_function(function(catalog, request)
  local broker_id = Request.read_text(request)
  local is_stopping = Request.read_boolean(request)
  local broker_ttl = Request.read_number(request)
  local keys, now = catalog.keys, request.now

  if not catalog.exists then call('SET', keys.state, Request.STORAGE_FORMAT) end
  local added_count = 0
  if is_stopping then
    call('ZREM', keys.brokers, broker_id)
  else
    added_count = call('ZADD', keys.brokers, now, broker_id)
  end
  if added_count == 1 then Catalog.emit_event(catalog, 'joined ' .. broker_id) end
  if broker_ttl > 0 then call('ZREMRANGEBYSCORE', keys.brokers, '-inf', now - broker_ttl) end
  local oldest = now - DELETION_RETENTION
  local old_deletions =
    call('ZRANGE', keys.deleted, '-inf', oldest, 'BYSCORE', 'LIMIT', '0', '1000')
  Util.call_chunked('ZREM', keys.deleted, old_deletions)
  return added_count, call('ZRANGE', keys.brokers, '0', '-1')
end)
