-- flags: allow-oom
-- Replaces a record if it still has the text that the caller read.
-- Arguments:
--   1 name
--   2 old_text, 3 new_text  '' for no record
--   4 uid
--   5 is_deleting           a deletion begins
--   6 topic_uid             for a group
--   7 max_count             of topics, or of the topic's groups
--   8 old_list, 9 list      the topic's source list before and after, or ''
--  10 stream                the topic's external stream, or ''
-- Results:
--   1 'done', 'changed', 'too many' or 'taken'
--   2, 3 with 'taken': the Redis key, and the topic that owns it
local Catalog = require('catalog')
local Request = require('request')
local Util = require('util')

local call = redis.call

local function read_update(request)
  local update = {}
  update.name = Request.read_text(request)
  update.old_text = Request.read_text(request)
  update.new_text = Request.read_text(request)
  update.uid = Request.read_text(request)
  update.is_deleting = Request.read_boolean(request)
  update.topic_uid = Request.read_text(request)
  update.max_count = Request.read_number(request)
  update.old_list = Request.read_text(request)
  update.list = Request.read_text(request)
  update.stream = Request.read_text(request)
  update.parent_topic = string.match(update.name, '^(.*)|')
  return update
end

-- Returns the BYLEX range of the names of a topic's groups.
local function get_group_range(topic)
  return '[' .. topic .. '|', '(' .. topic .. '}'
end

-- Returns why the record cannot be created, or nil.
local function check_creation(keys, update)
  if call('ZSCORE', keys.deleted, update.name .. ' ' .. update.uid) then return 'changed' end
  local topic = update.parent_topic
  local count
  if topic then
    if call('HEXISTS', keys.records, topic) == 0 then return 'changed' end
    if call('ZSCORE', keys.deleted, topic .. ' ' .. update.topic_uid) then return 'changed' end
    count = call('ZLEXCOUNT', keys.groups, get_group_range(topic))
  else
    count = call('ZCARD', keys.topics)
  end
  return count >= update.max_count and 'too many' or nil
end

local function remove_record(catalog, update, index_key)
  local keys = catalog.keys
  call('HDEL', keys.records, update.name)
  call('ZREM', index_key, update.name)
  if update.stream ~= '' then call('HDEL', keys.external_keys, update.stream) end
  if not update.parent_topic then
    local from, to = get_group_range(update.name)
    local groups = call('ZRANGE', keys.groups, from, to, 'BYLEX')
    Util.call_chunked('HDEL', keys.records, groups)
    Util.call_chunked('ZREM', keys.groups, groups)
    for _, group in ipairs(groups) do
      Catalog.emit_event(catalog, 'removed ' .. group)
    end
  end
  Catalog.emit_event(catalog, 'removed ' .. update.name)
end

local function write_record(catalog, update, index_key)
  local keys = catalog.keys
  call('HSET', keys.records, update.name, update.new_text)
  call('ZADD', index_key, '0', update.name)
  if update.stream ~= '' then call('HSET', keys.external_keys, update.stream, update.name) end
  if update.list ~= '' then
    call('HSET', keys.external_keys, update.list, update.name)
    call('SADD', keys.source_topics, update.name)
  end
  Catalog.emit_event(catalog, 'record ' .. update.name)
end

return Catalog.define_function(function(catalog, request)
  local keys, update = catalog.keys, read_update(request)
  if (call('HGET', keys.records, update.name) or '') ~= update.old_text then return 'changed' end
  local rejection = update.old_text == '' and check_creation(keys, update)
  if rejection then return rejection end
  for _, key in ipairs({ update.list, update.stream }) do
    local owner = key ~= '' and call('HGET', keys.external_keys, key)
    if owner and owner ~= update.name then return 'taken', key, owner end
  end

  call('SET', keys.state, Request.STORAGE_FORMAT)
  if update.is_deleting then
    call('ZADD', keys.deleted, request.now, update.name .. ' ' .. update.uid)
  end
  if update.old_list ~= '' then
    call('HDEL', keys.external_keys, update.old_list)
    call('SREM', keys.source_topics, update.name)
  end
  local index_key = update.parent_topic and keys.groups or keys.topics
  if update.new_text == '' then
    remove_record(catalog, update, index_key)
  else
    write_record(catalog, update, index_key)
  end
  if update.list ~= '' or update.old_list ~= '' then Catalog.emit_event(catalog, 'sources') end
  return 'done'
end)
