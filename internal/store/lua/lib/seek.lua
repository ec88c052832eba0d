-- Moves a group to another position in the log.
--
-- A seek discards all delivery state, and the group reads the log again from the target. A retry or
-- a redrive whose entry was trimmed exists only as a copy, so the seek sets the copies aside and
-- then restores those, a page at a time. The group delivers nothing until that is complete.
local Batch = require('batch')
local DeadLetters = require('dead_letters')
local EntryID = require('entry_id')
local Group = require('group')
local Keys = require('keys')
local Log = require('log')
local MessageID = require('message_id')
local Partition = require('partition')
local Pending = require('pending')
local Redrive = require('redrive')
local StreamGroups = require('stream_groups')
local Structs = require('structs')
local Util = require('util')

local call = redis.call

local SET_ASIDE_KEYS = {
  copy_order = 'seek_copy_order',
  batches = 'seek_batches',
  copy_bodies = 'seek_copy_bodies',
  redrive_queue = 'seek_redrive_queue',
}
local MAX_RESTORED_COUNT = 200
local MAX_RESTORED_BYTES = 2097152

local Seek = {}

function Seek.is_in_progress(group)
  return group.state.seek_target ~= ''
end

-- start is as Log.get_start_id takes it.
function Seek.begin(group, start)
  local partition, state = group.partition, group.state
  Log.sync_all(partition)
  for priority, log in ipairs(partition.state.logs) do
    if log then
      local log_key = Partition.get_log_key(partition, priority)
      redis.pcall('XGROUP', 'DESTROY', log_key, group.name)
      StreamGroups.create(log_key, group.name, Log.get_start_id(log, start))
    end
  end
  local restores_copies = start ~= 'latest' and state.copy_count + state.queued_redrive_count > 0
  if restores_copies then
    for name, seek_name in pairs(SET_ASIDE_KEYS) do
      if call('EXISTS', group.keys[name]) == 1 then
        call('RENAME', group.keys[name], group.keys[seek_name])
      end
    end
  end
  Group.clear_unsettled(group, restores_copies)
  if restores_copies then state.seek_target = start == '' and '0' or start end
end

-- Returns a function of a message id: whether it is at or after the target, but no longer in the
-- log.
local function create_restore_filter(group)
  local partition, target = group.partition, tonumber(group.state.seek_target)
  local first_ids = {}
  for priority, log in ipairs(partition.state.logs) do
    local entry = log and Log.get_first_entry(partition, priority, '-')
    first_ids[priority] = entry and entry[1]
  end
  return function(message_id)
    if MessageID.get_time(message_id) < target then return false end
    local priority, entry_id = MessageID.find_entry_id(partition, message_id)
    local first_id = priority and first_ids[priority]
    if not first_id or EntryID.is_before(entry_id, first_id) then return true end
    -- Another client can delete any entry of a plain log.
    return partition.state.is_plain and not Log.get_entry(partition, priority, entry_id)
  end
end

-- Returns whether all copies have been handled.
local function restore_copies(group, must_restore, options)
  local keys = group.keys
  local members = call('ZRANGE', keys.seek_copy_order, '0', MAX_RESTORED_COUNT - 1)
  local handled, copies = {}, {}
  local bytes = 0
  for index, member in ipairs(members) do
    if bytes >= MAX_RESTORED_BYTES then break end
    local name = Pending.get_name_from_copy_order(member)
    local old = Structs.decode_pending_batch(call('HGET', keys.seek_batches, name))
    local lease = Batch.get_lease(old, old.states)
    if not (lease and lease.key_lock_only) and must_restore(old.message_id) then
      local letter = {
        priority = Batch.get_priority(name),
        key_hash = old.key_hashes,
        reason = '',
        body = call('HGET', keys.seek_copy_bodies, name),
      }
      Util.append(copies, Redrive.create_copy(group, old.message_id, letter, options))
    end
    call('HDEL', keys.seek_batches, name)
    call('HDEL', keys.seek_copy_bodies, name)
    handled[index] = member
    bytes = bytes + old.salt
  end
  Util.call_chunked('ZREM', keys.seek_copy_order, handled)
  Redrive.enqueue(group, copies)
  return #handled == #members and #members < MAX_RESTORED_COUNT
end

-- Returns whether all queued redrives have been handled. Detached batches are still in the log.
local function restore_queued_redrives(group, must_restore)
  local keys = group.keys
  local bytes = 0
  for _ = 1, MAX_RESTORED_COUNT do
    local item = Util.pop_first(keys.seek_redrive_queue)
    if not item then return true end
    if Redrive.is_queued_letter(item) then
      local cost = DeadLetters.get_cost(call('HGET', keys.queued_letters, item))
      if must_restore(item) then
        Redrive.add_queued_letter(group, item, cost)
      else
        call('HDEL', keys.queued_letters, item)
      end
      bytes = bytes + cost
      if bytes >= MAX_RESTORED_BYTES then break end
    end
  end
  return false
end

-- Does a bounded part of a seek in progress, and saves it. options has nonce and is_ordered.
function Seek.continue(group, options)
  local must_restore = create_restore_filter(group)
  if
    restore_copies(group, must_restore, options) and restore_queued_redrives(group, must_restore)
  then
    Keys.unlink(group.keys, Group.SEEK_KEYS)
    group.state.seek_target = ''
    Group.emit_ready(group)
  else
    Partition.enable_references(group.partition)
  end
  group.is_changed = true
  Pending.save(group)
end

return Seek
