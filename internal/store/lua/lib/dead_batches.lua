-- A dead batch is the dead letters of one entry or range that stay in the log because Redis had no
-- memory for copies. A message is dead if it has a failure, and its serial is the batch's plus its
-- index from 0. dead_pins orders the batches by entry, which stops trimming there.
local Batch = require('batch')
local EntryID = require('entry_id')
local FailureTable = require('failure_table')
local Group = require('group')
local Partition = require('partition')
local Pending = require('pending')
local Structs = require('structs')
local Util = require('util')

local call = redis.call
local sub = string.sub

-- A name is this prefix, which no message id has, and the batch's member in dead_pins.
local NAME_PREFIX = '#'
-- Dead letters of one pending batch share a dead batch for this long, in microseconds.
local MERGE_WINDOW_US = 10000000
-- An entry has at most one batch for each message, and ranges overlap only after a seek.
local MAX_SEARCHED_BATCHES = 256

local DeadBatches = {}

function DeadBatches.is_name(member)
  return sub(member, 1, 1) == NAME_PREFIX
end

function DeadBatches.get_name_from_pin(pin)
  return NAME_PREFIX .. pin
end

function DeadBatches.get_priority(dead_batch)
  return Batch.get_priority(sub(dead_batch.name, 2))
end

local function build_name(batch, serial)
  local sort_key = EntryID.to_sort_key(Batch.get_priority(batch.name), Batch.get_source_id(batch))
  return NAME_PREFIX .. sort_key .. Util.format_integer(serial)
end

local function get_cost(encoded)
  return #encoded + Group.FAILED_OVERHEAD_BYTES
end

local function track(group, name, dead_batch, cost)
  dead_batch.name = name
  dead_batch.cost = cost
  group.dead_batches = group.dead_batches or {}
  group.dead_batches[name] = dead_batch
  return dead_batch
end

-- Returns the dead batch with this name, or nil.
function DeadBatches.load(group, name)
  if group.dead_batches and group.dead_batches[name] then return group.dead_batches[name] end
  local encoded = call('HGET', group.keys.dead_letters, name)
  if not encoded then return nil end
  return track(group, name, Structs.decode_dead_batch(encoded), get_cost(encoded))
end

local function open_for(group, batch)
  local serial = batch.dead_serial
  if serial and group.partition.now_us - serial < MERGE_WINDOW_US then
    local existing = DeadBatches.load(group, build_name(batch, serial))
    if existing then return existing end
  end
  Partition.enable_references(group.partition)
  Pending.mark_changed(group, batch)
  local dead_batch = Structs.new_dead_batch()
  dead_batch.serial = Group.allocate_serial(group, #batch.states)
  dead_batch.salt = batch.salt
  dead_batch.message_bytes = batch.message_bytes
  dead_batch.has_keys = batch.key_hashes ~= ''
  dead_batch.source_id = Batch.get_source_id(batch)
  dead_batch.entry_ids = batch.entry_ids
  batch.dead_serial = dead_batch.serial
  return track(group, build_name(batch, dead_batch.serial), dead_batch, 0)
end

-- Makes the message at index of a pending batch a dead letter. The caller marks it as done.
function DeadBatches.add(group, batch, index, attempts, reason)
  local dead_batch = open_for(group, batch)
  FailureTable.set(dead_batch, #batch.states, index, {
    attempts = attempts,
    expiry_count = 0,
    isolation_level = Batch.NOT_CANDIDATE,
    due = 0,
    due_tolerance = 0,
    reason = reason,
  })
  dead_batch.is_changed = true
  group.state.dead_count = group.state.dead_count + 1
  group.state.dead_lettered_count = group.state.dead_lettered_count + 1
end

-- Returns the indexes of a batch's dead letters.
function DeadBatches.list_indexes(dead_batch)
  local indexes = {}
  for index = 1, #dead_batch.failure_slots do
    if string.byte(dead_batch.failure_slots, index) ~= 0 then indexes[#indexes + 1] = index end
  end
  return indexes
end

function DeadBatches.remove(group, dead_batch, indexes)
  for _, index in ipairs(indexes) do
    FailureTable.clear(dead_batch, index)
  end
  dead_batch.is_changed = true
  group.state.dead_count = group.state.dead_count - #indexes
  group.is_changed = true
end

-- Iterates over the members of an index of pins, key, that can cover the entry, nearest first.
function DeadBatches.iterate_pins(key, priority, entry_id)
  local from, to = '(' .. EntryID.to_sort_key(priority, entry_id) .. '~', '(' .. priority
  local members, index = {}, 0
  return function()
    index = index + 1
    -- The nearest member nearly always matches.
    if index <= 2 then
      local count = index == 1 and 1 or MAX_SEARCHED_BATCHES
      members = call('ZRANGE', key, from, to, 'BYLEX', 'REV', 'LIMIT', '0', count)
    end
    return members[index]
  end
end

-- Returns the index in a dead or detached batch of the message at index in an entry, or nil.
function DeadBatches.find_index(batch, entry_id, index)
  if batch.entry_ids ~= '' then
    if index ~= 1 then return nil end
    return EntryID.find_index(batch.entry_ids, #batch.source_id, entry_id)
  end
  return batch.source_id == entry_id and index or nil
end

-- Returns the dead batch in which the message at index in an entry is dead, and its index there.
function DeadBatches.find(group, priority, entry_id, index)
  if group.state.dead_reference_bytes == 0 then return nil end
  for pin in DeadBatches.iterate_pins(group.keys.dead_pins, priority, entry_id) do
    local dead_batch = DeadBatches.load(group, NAME_PREFIX .. pin)
    local dead_index = DeadBatches.find_index(dead_batch, entry_id, index)
    if dead_index and FailureTable.get(dead_batch, dead_index) then
      return dead_batch, dead_index
    end
  end
  return nil
end

local function save_dead_batch(group, name, dead_batch)
  local keys, pin = group.keys, sub(name, 2)
  local cost = 0
  if string.find(dead_batch.failure_slots, '[^%z]') then
    FailureTable.encode(dead_batch)
    local encoded = Structs.encode_dead_batch(dead_batch)
    cost = get_cost(encoded)
    call('HSET', keys.dead_letters, name, encoded)
    if dead_batch.cost == 0 then
      local last_serial = dead_batch.serial + #dead_batch.failure_slots - 1
      call('ZADD', keys.dead_times, Util.format_integer(last_serial), name)
      call('ZADD', keys.dead_pins, '0', pin)
    end
  else
    call('HDEL', keys.dead_letters, name)
    call('ZREM', keys.dead_times, name)
    call('ZREM', keys.dead_pins, pin)
  end
  local change = cost - dead_batch.cost
  group.state.dead_reference_bytes = group.state.dead_reference_bytes + change
  Group.add_failed_bytes(group, 'dead_bytes', change)
end

function DeadBatches.save(group)
  if not group.dead_batches then return end
  for name, dead_batch in pairs(group.dead_batches) do
    if dead_batch.is_changed then save_dead_batch(group, name, dead_batch) end
  end
  group.dead_batches = false
end

return DeadBatches
