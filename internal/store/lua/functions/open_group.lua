-- flags: allow-oom
-- Creates a group's state. A Redis consumer group that already exists keeps its position.
-- Arguments, after those of partition.lua:
--   1 group_name
--   2 group_uid
--   3 start       as Log.get_start_id takes it
-- Results: none.
local Group = require('group')
local Keys = require('keys')
local Log = require('log')
local Partition = require('partition')
local Request = require('request')
local StreamGroups = require('stream_groups')
local Structs = require('structs')
local Util = require('util')

local function create_group(partition, name, start)
  Log.sync_all(partition)
  for priority, log in ipairs(partition.state.logs) do
    if log then
      StreamGroups.create(
        Partition.get_log_key(partition, priority),
        name,
        Log.get_start_id(log, start)
      )
    end
  end
  local group =
    Group.new(partition, name, Keys.get_group_keys(partition.keys, name), Structs.new_group())
  group.state.generation = partition.now_us
  group.state.consumer_name = 'leat-' .. Util.format_integer(partition.now_us)
  Group.clear_unsettled(group)
  Group.clear_dead_letters(group)
  redis.call('SADD', partition.keys.groups, name)
  return group
end

return function(keys, args)
  local partition, request = Partition.open(keys, args)
  if not partition then return request end
  local name = Request.read_text(request)
  local uid = Request.read_number(request)
  local group = Group.load(partition, name)
  if group and group.state.uid > uid then return { 'stale' } end
  group = group or create_group(partition, name, Request.read_text(request))
  group.state.uid = uid
  group.is_changed = true
  Group.save_state(group)
  return Partition.commit(partition)
end
