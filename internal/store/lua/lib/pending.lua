-- Loads, changes and saves a group's pending batches, and keeps their indexes consistent.
local Batch = require('batch')
local EntryID = require('entry_id')
local FailureTable = require('failure_table')
local Group = require('group')
local Structs = require('structs')
local Util = require('util')
local WriteBuffer = require('write_buffer')

local call = redis.call
local find, rep, sub = string.find, string.rep, string.sub
local append, add_write = Util.append, WriteBuffer.add
local DONE, READY, RETRYING = Batch.DONE, Batch.READY, Batch.RETRYING

-- The ready set is sorted by queue, then by rank. The queues are the three priorities, then the two
-- isolation levels of poison candidates.
local QUEUE_SCORE_RANGE = 2 ^ 48
local LAST_PRIORITY_QUEUE = 3
-- A copy's order is the padded time, the priority, the padded sequence number and the index.
local COPY_ORDER_PREFIX_LENGTH = EntryID.SORT_KEY_LENGTH + 1

local Pending = {
  QUEUE_SCORE_RANGE = QUEUE_SCORE_RANGE,
  CANDIDATE_QUEUE = LAST_PRIORITY_QUEUE + Batch.CANDIDATE,
  ISOLATED_QUEUE = LAST_PRIORITY_QUEUE + Batch.ISOLATED,
}

-- Returns the ready queue that a batch belongs in, or false if it has no ready message.
local function get_ready_queue(batch)
  if not find(batch.states, READY, 1, true) then return false end
  if batch.is_poison_candidate or batch.failure_slots then
    if not Batch.find_ready(batch, Batch.NOT_CANDIDATE) then
      local _, isolation_level = Batch.find_ready(batch)
      return LAST_PRIORITY_QUEUE + isolation_level
    end
  end
  return Batch.get_priority(batch.name)
end

-- Must precede any change to a batch.
function Pending.mark_changed(group, batch)
  if batch.original_states then return end
  batch.original_states = batch.states
  -- A seventeenth field, even a false one, would make Lua resize the table of every batch.
  local queue = batch.states ~= '' and get_ready_queue(batch)
  if queue or batch.original_queue then batch.original_queue = queue end
  group.changed_batches = append(group.changed_batches, batch)
  group.is_changed = true
end

function Pending.allocate_rank(group)
  group.state.rank = group.state.rank + 1
  return group.state.rank
end

function Pending.create(group, name, nonce, message_bytes, rank, states)
  local batch = Structs.new_pending_batch()
  batch.name = name
  Pending.mark_changed(group, batch)
  batch.nonce = nonce
  batch.message_bytes = message_bytes
  batch.rank = rank
  batch.states = states
  group.batches[name] = batch
  return batch
end

-- Makes a new batch a retry copy of the message with this id and encoded body.
function Pending.make_copy(group, batch, message_id, body)
  local cost = #body + Group.FAILED_OVERHEAD_BYTES
  batch.message_id = message_id
  batch.salt = cost
  group.state.copy_count = group.state.copy_count + 1
  Group.add_failed_bytes(group, 'copy_bytes', cost)
  add_write(group, WriteBuffer.SET_COPY_BODY, batch.name, body)
end

local function decode(name, encoded)
  if not encoded then return false end
  local batch = Structs.decode_pending_batch(encoded)
  batch.name = name
  return batch
end

-- Returns the batch with this name, or false.
function Pending.load(group, name)
  local batch = group.batches[name]
  if batch == nil then
    batch = decode(name, call('HGET', group.keys.batches, name))
    group.batches[name] = batch
  end
  return batch
end

-- Loads several batches into group.batches with one command.
function Pending.load_all(group, names)
  if #names < 2 then
    if names[1] then Pending.load(group, names[1]) end
    return
  end
  local batches = group.batches
  local missing
  for _, name in ipairs(names) do
    if batches[name] == nil then
      batches[name] = false
      missing = append(missing, name)
    end
  end
  if not missing then return end
  for index, encoded in ipairs(Util.get_hash_values(group.keys.batches, missing)) do
    batches[missing[index]] = decode(missing[index], encoded)
  end
end

function Pending.set_states(group, batch, first, last, state)
  if not batch.original_states then Pending.mark_changed(group, batch) end
  local states = batch.states
  if #states == 1 then
    batch.states = state
  else
    batch.states = sub(states, 1, first - 1)
      .. rep(state, last - first + 1)
      .. sub(states, last + 1)
  end
  if state == DONE and Batch.is_range(batch) and not batch.source_id then
    local operation = WriteBuffer.ACK_ENTRY + Batch.get_priority(batch.name)
    for index = first, last do
      add_write(group, operation, Batch.get_entry_id(batch, index))
    end
  end
end

function Pending.make_ready(group, batch, first, last)
  Pending.set_states(group, batch, first, last, READY)
  group.state.ready_count = group.state.ready_count + last - first + 1
  Group.emit_ready(group)
end

-- Returns a batch's member in the index of ranges or of pins, which sort by priority and first
-- entry.
local function get_entry_order(batch)
  local priority = Batch.get_priority(batch.name)
  return EntryID.to_sort_key(priority, Batch.get_source_id(batch)) .. batch.name
end

function Pending.get_name_from_entry_order(member)
  return sub(member, EntryID.SORT_KEY_LENGTH + 1)
end

-- Returns a copy's member in the index that sorts by time, priority, sequence number and index.
function Pending.get_copy_order(batch)
  local name = batch.name
  local time, sequence = EntryID.pad(batch.entry_ids ~= '' and batch.entry_ids or sub(name, 2))
  return time .. sub(name, 1, 1) .. sequence .. sub(name, -1) .. name
end

function Pending.get_name_from_copy_order(member)
  return sub(member, COPY_ORDER_PREFIX_LENGTH + 1)
end

-- Returns the batch that has a pending entry, and the entry's first and last index in it; or nil.
function Pending.find_by_entry(group, priority, entry_id)
  local batch = Pending.load(group, priority .. entry_id)
  if batch then return batch, 1, Batch.is_range(batch) and 1 or #batch.states end
  local from, to = '(' .. EntryID.to_sort_key(priority, entry_id), '(' .. priority
  local member = call('ZRANGE', group.keys.ranges, from, to, 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
  batch = member and Pending.load(group, Pending.get_name_from_entry_order(member))
  local index = batch and EntryID.find_index(batch.entry_ids, #batch.name - 1, entry_id)
  if not index then return nil end
  return batch, index, index
end

-- Counts the memory of a batch whose failed or redriven messages stay in the log.
local function update_reference_bytes(group, batch, is_open)
  FailureTable.encode(batch)
  local bytes = 0
  if is_open then
    bytes = Group.FAILED_OVERHEAD_BYTES + 2 * #batch.states + #batch.entry_ids
    bytes = bytes + #(batch.failures or '')
  end
  local change = bytes - (batch.reference_bytes or 0)
  batch.reference_bytes = bytes
  group.state.pending_reference_bytes = group.state.pending_reference_bytes + change
  Group.add_failed_bytes(group, 'copy_bytes', change)
end

local function index_new_batch(group, batch)
  if Batch.is_copy(batch) then
    add_write(group, WriteBuffer.SET_COPY_ID, batch.message_id, batch.name)
    add_write(group, WriteBuffer.ADD_COPY_ORDER, '0', Pending.get_copy_order(batch))
  elseif batch.source_id then
    add_write(group, WriteBuffer.ADD_PIN, '0', get_entry_order(batch))
  elseif Batch.is_range(batch) then
    add_write(group, WriteBuffer.ADD_RANGE, '0', get_entry_order(batch))
  end
end

local function delete_batch(group, batch)
  local name = batch.name
  add_write(group, WriteBuffer.DELETE_BATCH, name)
  if Batch.is_copy(batch) then
    add_write(group, WriteBuffer.DELETE_COPY_BODY, name)
    add_write(group, WriteBuffer.DELETE_COPY_ID, batch.message_id)
    add_write(group, WriteBuffer.REMOVE_COPY_ORDER, Pending.get_copy_order(batch))
    group.state.copy_count = group.state.copy_count - 1
    Group.add_failed_bytes(group, 'copy_bytes', -batch.salt)
  elseif batch.source_id then
    add_write(group, WriteBuffer.REMOVE_PIN, get_entry_order(batch))
  elseif Batch.is_range(batch) then
    add_write(group, WriteBuffer.REMOVE_RANGE, get_entry_order(batch))
  else
    add_write(group, WriteBuffer.ACK_ENTRY + Batch.get_priority(name), sub(name, 2))
  end
end

local function save_batch(group, batch)
  local name, states, original_states = batch.name, batch.states, batch.original_states
  local is_open = find(states, '[^\1]') ~= nil
  if batch.failure_slots or batch.source_id then update_reference_bytes(group, batch, is_open) end
  if is_open then
    add_write(group, WriteBuffer.SET_BATCH, name, Structs.encode_pending_batch(batch))
    if original_states == '' then index_new_batch(group, batch) end
  else
    delete_batch(group, batch)
  end

  local queue = is_open and get_ready_queue(batch)
  if queue and queue ~= batch.original_queue then
    local score = Util.format_integer(queue * QUEUE_SCORE_RANGE + batch.rank)
    add_write(group, WriteBuffer.ADD_READY, score, name)
  elseif batch.original_queue and not queue then
    add_write(group, WriteBuffer.REMOVE_READY, name)
  end
  if find(original_states, RETRYING, 1, true) and not find(states, RETRYING, 1, true) then
    add_write(group, WriteBuffer.REMOVE_RETRY, name)
  end
  local consumer_ids = batch.released_consumer_ids
  for index = 1, consumer_ids and #consumer_ids or 0 do
    if not is_open or not Batch.has_lease_of(batch, consumer_ids[index]) then
      add_write(group, WriteBuffer.REMOVE_LEASE, consumer_ids[index] .. name)
    end
  end
  batch.original_states = false
  if consumer_ids then batch.released_consumer_ids = false end
end

-- Writes the changed batches and all buffered index changes.
function Pending.save(group)
  local batches = group.changed_batches
  group.changed_batches = false
  for index = 1, batches and #batches or 0 do
    save_batch(group, batches[index])
  end
  WriteBuffer.flush(group)
end

return Pending
