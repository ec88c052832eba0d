-- flags: no-writes
-- Returns the status of one message in a group.
-- Arguments:
--   1 message_id
--   2 priority, 3 entry_id, 4 index from 0  its position; entry_id is '' if it is not in the log
-- Results:
--   1 its status (message_status.lua)
--   2 its body if the group has a copy, or ''
local DeadBatches = require('dead_batches')
local DeadLetters = require('dead_letters')
local EntryID = require('entry_id')
local FailureTable = require('failure_table')
local GroupTransaction = require('group_transaction')
local MessageStatus = require('message_status')
local Partition = require('partition')
local Pending = require('pending')
local Request = require('request')
local StreamGroups = require('stream_groups')
local Structs = require('structs')

local call = redis.call

local function is_unsettled(status)
  return status ~= nil and status[1] ~= MessageStatus.DONE
end

local function find_in_log(group, priority, entry_id, index)
  local key = Partition.get_log_key(group.partition, priority)
  local stream_group = StreamGroups.find(key, group.name)
  if not stream_group then return nil end
  local batch, first = Pending.find_by_entry(group, priority, entry_id)
  if batch then return MessageStatus.get(group, batch, first + index - 1) end
  local pending = call('XPENDING', key, group.name, entry_id, entry_id, '1')[1]
  if pending then return MessageStatus.get_external(group, pending) end
  if EntryID.is_before(stream_group['last-delivered-id'], entry_id) then
    return MessageStatus.new(MessageStatus.READY)
  end
  return nil
end

local function find_in_detached_batches(group, priority, entry_id, index)
  if group.state.pending_reference_bytes == 0 then return nil end
  for pin in DeadBatches.iterate_pins(group.keys.pins, priority, entry_id) do
    local batch = Pending.load(group, Pending.get_name_from_entry_order(pin))
    local batch_index = DeadBatches.find_index(batch, entry_id, index)
    local status = batch_index and MessageStatus.get(group, batch, batch_index)
    if is_unsettled(status) then return status end
  end
  return nil
end

local function find_in_dead_batches(group, priority, entry_id, index)
  local dead_batch, dead_index = DeadBatches.find(group, priority, entry_id, index)
  if not dead_batch then return nil end
  local attempts, _, _, _, reason = FailureTable.get(dead_batch, dead_index)
  return MessageStatus.new(MessageStatus.DEAD, attempts, reason, dead_batch.serial + dead_index - 1)
end

return GroupTransaction.define_function(function(group, request)
  local message_id = Request.read_text(request)
  local priority = Request.read_number(request)
  local entry_id = Request.read_text(request)
  local index = Request.read_number(request) + 1
  local keys = group.keys

  local name = call('HGET', keys.copy_ids, message_id)
  if name then
    return MessageStatus.get(group, Pending.load(group, name), 1),
      call('HGET', keys.copy_bodies, name) or ''
  end
  local queued = call('HGET', keys.queued_letters, message_id)
  if queued then
    local letter = Structs.decode_dead_letter(queued)
    return MessageStatus.new(MessageStatus.READY, 0, letter.reason), letter.body
  end
  for _, find in
    ipairs(entry_id ~= '' and { find_in_log, find_in_detached_batches, find_in_dead_batches } or {})
  do
    local status = find(group, priority, entry_id, index)
    if is_unsettled(status) then return status, '' end
  end
  local letter = DeadLetters.load(group, message_id)
  if not letter then return MessageStatus.new(MessageStatus.DONE), '' end
  return MessageStatus.new(MessageStatus.DEAD, letter.attempts, letter.reason, letter.serial),
    letter.body
end)
