-- flags: allow-oom
-- Creates a partition's state. State whose topic record was lost passes to a later topic of that
-- name.
-- Arguments:
--   1 is_plain
--   2 external_stream  or ''
-- Results:
--   1 the names of the external stream's consumer groups
local Log = require('log')
local Partition = require('partition')
local Request = require('request')
local StreamGroups = require('stream_groups')
local Structs = require('structs')

return function(keys, args)
  local request = Request.new(args)
  local partition = Partition.load(keys[1], request)
  if not partition then return { 'newer' } end
  if partition.state and partition.state.uid > partition.requested_uid then return { 'stale' } end
  local is_plain = Request.read_boolean(request)
  local external_stream = Request.read_text(request)

  if not partition.state then
    local state = Structs.new_partition()
    state.format = Request.STORAGE_FORMAT
    state.generation = partition.now_us
    state.is_plain = is_plain
    state.external_stream = external_stream
    state.logs[Partition.NORMAL_PRIORITY] = Log.new_state()
    state.dedup_rotated_at = partition.now
    state.next_expiry = 0
    partition.state = state
  end
  partition.state.uid = partition.requested_uid
  partition.is_changed = true

  local names = {}
  for index, group in ipairs(external_stream ~= '' and StreamGroups.list(external_stream) or {}) do
    names[index] = group.name
  end
  return Partition.commit(partition, names)
end
