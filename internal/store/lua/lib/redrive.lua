-- Turns dead letters into pending batches.
--
-- A redriven message with a key is BLOCKED on a list of pending redrives until the group has read
-- the log as far as it reached at the redrive. It then enters its key queue.
--
-- A copy needs more memory than a dead letter. While Redis has none to spare, redrives wait
-- unchanged in redrive_queue, and fetches activate them as the group needs messages. An item of
-- that list is the id of a dead letter in queued_letters, or BATCH_PREFIX and the name of a
-- detached batch.
local Batch = require('batch')
local DeadBatches = require('dead_batches')
local DeadLetters = require('dead_letters')
local Entry = require('entry')
local Group = require('group')
local KeyQueues = require('key_queues')
local Log = require('log')
local Partition = require('partition')
local Pending = require('pending')
local StreamGroups = require('stream_groups')
local Structs = require('structs')
local TrackEntries = require('track_entries')
local Util = require('util')

local call = redis.call
local sub = string.sub

local BATCH_PREFIX = '#'
-- The key_hashes of a detached batch whose hashes are read from the log when it enters the key
-- queues.
local UNKNOWN_KEY_HASHES = '?'
local MAX_ACTIVATED_COUNT = 250
local MAX_ACTIVATED_BYTES = 262144
local MAX_ENQUEUED_COUNT = 200

local Redrive = {}

local function count_blocked(batch)
  return select(2, string.gsub(batch.states, Batch.BLOCKED, ''))
end

local function unblock(group, batch)
  Pending.mark_changed(group, batch)
  local count
  batch.states, count = string.gsub(batch.states, Batch.BLOCKED, Batch.READY)
  group.state.ready_count = group.state.ready_count + count
  return count
end

-- Makes the BLOCKED messages of a new batch ready, or pending redrives if it has keys.
local function activate(group, batch)
  Group.emit_ready(group)
  if batch.key_hashes == '' then
    unblock(group, batch)
    return
  end
  local priority = Batch.get_priority(batch.name)
  local last_id = group.partition.state.logs[priority].last_id
  call('RPUSH', group.keys[priority], last_id .. ' ' .. batch.name)
  local counts = group.state.pending_redrives
  counts[priority] = counts[priority] + count_blocked(batch)
end

-- Returns a new BLOCKED copy with no spent attempts. letter has priority, key_hash, reason and
-- body.
function Redrive.create_copy(group, message_id, letter, options)
  local rank = Pending.allocate_rank(group)
  local name = string.format('%d%d-%d!', letter.priority, group.partition.now, rank) .. '\0'
  local message_bytes = struct.unpack('>I4', letter.body, 2)
  local copy = Pending.create(group, name, options.nonce, message_bytes, rank, Batch.BLOCKED)
  copy.key_hashes = options.is_ordered and letter.key_hash or ''
  copy.reason = letter.reason
  Pending.make_copy(group, copy, message_id, letter.body)
  return copy
end

-- Makes the BLOCKED messages of batches ready, and appends them to their key queues.
function Redrive.enqueue(group, batches)
  local count = 0
  for _, batch in ipairs(batches) do
    count = count + unblock(group, batch)
  end
  KeyQueues.enqueue(group, batches)
  return count
end

function Redrive.add_queued_letter(group, message_id, cost)
  Partition.enable_references(group.partition)
  call('RPUSH', group.keys.redrive_queue, message_id)
  group.state.queued_redrive_count = group.state.queued_redrive_count + 1
  Group.add_failed_bytes(group, 'copy_bytes', cost)
  Group.emit_ready(group)
end

-- Redrives a dead letter. options has nonce, is_ordered, and is_deferred to use redrive_queue.
function Redrive.redrive_letter(group, message_id, letter, options)
  -- After a seek, a message can be both a dead letter and a retry. It is not duplicated.
  if call('HEXISTS', group.keys.copy_ids, message_id) == 1 then return end
  if not options.is_deferred then
    activate(group, Redrive.create_copy(group, message_id, letter, options))
    return
  end
  if call('HEXISTS', group.keys.queued_letters, message_id) == 1 then return end
  local encoded = Structs.encode_dead_letter(letter)
  call('HSET', group.keys.queued_letters, message_id, encoded)
  Redrive.add_queued_letter(group, message_id, DeadLetters.get_cost(encoded))
end

-- Redrives the messages at indexes of a dead batch, as a detached batch.
function Redrive.redrive_dead_batch(group, dead_batch, indexes, options)
  local states = {}
  for index = 1, #dead_batch.failure_slots do
    states[index] = Batch.DONE
  end
  for _, index in ipairs(indexes) do
    states[index] = Batch.BLOCKED
  end
  local rank = Pending.allocate_rank(group)
  local name =
    string.format('%d%s-%d', DeadBatches.get_priority(dead_batch), Batch.DETACHED_TIME, rank)
  local message_bytes = dead_batch.message_bytes
  local batch =
    Pending.create(group, name, options.nonce, message_bytes, rank, table.concat(states))
  batch.salt = dead_batch.salt
  batch.source_id = dead_batch.source_id
  batch.entry_ids = dead_batch.entry_ids
  if dead_batch.has_keys and options.is_ordered then batch.key_hashes = UNKNOWN_KEY_HASHES end
  if not options.is_deferred then
    activate(group, batch)
    return
  end
  call('RPUSH', group.keys.redrive_queue, BATCH_PREFIX .. name)
  group.state.queued_redrive_count = group.state.queued_redrive_count + #indexes
  Group.emit_ready(group)
end

function Redrive.is_queued_letter(item)
  return sub(item, 1, 1) ~= BATCH_PREFIX
end

-- Deletes a dead letter whose item was removed from redrive_queue, and returns it and its cost.
function Redrive.take_queued_letter(group, message_id)
  local encoded = call('HGET', group.keys.queued_letters, message_id)
  local cost = DeadLetters.get_cost(encoded)
  call('HDEL', group.keys.queued_letters, message_id)
  group.state.queued_redrive_count = group.state.queued_redrive_count - 1
  Group.add_failed_bytes(group, 'copy_bytes', -cost)
  return Structs.decode_dead_letter(encoded), cost
end

-- Activates the detached batch of an item that was removed from redrive_queue. Returns its count.
function Redrive.activate_queued_batch(group, item)
  local batch = Pending.load(group, sub(item, 2))
  local count = count_blocked(batch)
  group.state.queued_redrive_count = group.state.queued_redrive_count - count
  group.is_changed = true
  activate(group, batch)
  return count
end

-- Activates a bounded part of redrive_queue, and saves it. options has nonce and is_ordered.
function Redrive.activate_queued(group, options)
  local count, bytes = 0, 0
  while
    group.state.queued_redrive_count > 0
    and count < MAX_ACTIVATED_COUNT
    and bytes < MAX_ACTIVATED_BYTES
  do
    local item = Util.pop_first(group.keys.redrive_queue)
    if Redrive.is_queued_letter(item) then
      local letter, cost = Redrive.take_queued_letter(group, item)
      Redrive.redrive_letter(group, item, letter, options)
      count = count + 1
      bytes = bytes + cost
    else
      count = count + Redrive.activate_queued_batch(group, item)
    end
  end
  Pending.save(group)
end

local function read_key_hashes(partition, batch)
  local priority, is_plain = Batch.get_priority(batch.name), partition.state.is_plain
  if Batch.is_range(batch) then
    local entries = Log.get_range_entries(partition, priority, batch.entry_ids, #batch.states)
    return TrackEntries.get_range_key_hashes(entries, 1, #entries, is_plain, priority)
  end
  local entry = Log.get_entry(partition, priority, batch.source_id)
  return entry and Entry.get_key_hashes(entry[2], is_plain, priority, #batch.states) or ''
end

-- Handles the oldest pending redrives of a priority. If up to max_count unread entries must precede
-- them, returns how many. Otherwise moves them to their key queues, and returns 0 and their
-- batches.
function Redrive.advance_pending(group, priority, max_count)
  local partition, list_key = group.partition, group.keys[priority]
  local log_key = Partition.get_log_key(partition, priority)
  local items = call('LRANGE', list_key, '0', MAX_ENQUEUED_COUNT - 1)
  local last_id = string.match(items[1], '^%S+')
  local stream_group = StreamGroups.find(log_key, group.name)
  if stream_group then
    local from = '(' .. stream_group['last-delivered-id']
    local unread_count = #call('XRANGE', log_key, from, last_id, 'COUNT', max_count)
    if unread_count > 0 then return unread_count end
  end

  local batches, message_count = {}, 0
  for _, item in ipairs(items) do
    if sub(item, 1, #last_id + 1) ~= last_id .. ' ' or message_count >= MAX_ENQUEUED_COUNT then
      break
    end
    local batch = Pending.load(group, sub(item, #last_id + 2))
    message_count = message_count + #batch.states
    if batch.key_hashes == UNKNOWN_KEY_HASHES then
      Pending.mark_changed(group, batch)
      batch.key_hashes = read_key_hashes(partition, batch)
      message_count = MAX_ENQUEUED_COUNT
    end
    batches[#batches + 1] = batch
  end
  call('LTRIM', list_key, #batches, '-1')
  local counts = group.state.pending_redrives
  counts[priority] = counts[priority] - Redrive.enqueue(group, batches)
  return 0, batches
end

return Redrive
