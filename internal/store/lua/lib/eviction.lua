-- WHEN_FULL_DROP_OLDEST for what a partition stores outside its logs.
--
-- A source is one kind of data in one group, or the delayed messages. Its peek function returns the
-- time and the name of its oldest item, and its drop function removes that item and returns the
-- number of messages.
local Batch = require('batch')
local DeadBatches = require('dead_batches')
local DeadLetters = require('dead_letters')
local Delayed = require('delayed')
local EntryID = require('entry_id')
local Group = require('group')
local GroupTransaction = require('group_transaction')
local MessageID = require('message_id')
local Partition = require('partition')
local Pending = require('pending')
local Redrive = require('redrive')
local Settle = require('settle')
local Util = require('util')

local call = redis.call

local MAX_PROBED_SERIALS = 2000

local function get_pin_time(pin)
  return (EntryID.split(EntryID.from_sort_key(pin)))
end

local function drop_dead_letter(group, name)
  local count = 1
  if DeadBatches.is_name(name) then
    local dead_batch = DeadBatches.load(group, name)
    local indexes = DeadBatches.list_indexes(dead_batch)
    DeadBatches.remove(group, dead_batch, indexes)
    count = #indexes
  else
    DeadLetters.delete(group, { name }, select(2, DeadLetters.load(group, name)))
  end
  group.state.dropped_count = group.state.dropped_count + count
  return count
end

local DEAD_LETTERS = { drop = drop_dead_letter }

function DEAD_LETTERS.peek(group)
  local name = call('ZRANGE', group.keys.dead_times, '0', '0')[1]
  if not name then return nil end
  if DeadBatches.is_name(name) then return get_pin_time(string.sub(name, 2)), name end
  return MessageID.get_time(name), name
end

-- A dead batch must be dropped before its entry, whichever limit is exceeded.
local function define_dead_batch_kind(priority)
  local kind = { drop = drop_dead_letter, counts_as_messages = true }
  function kind.peek(group)
    local from, to = '(' .. priority, '(' .. priority + 1
    local pin = call('ZRANGE', group.keys.dead_pins, from, to, 'BYLEX', 'LIMIT', '0', '1')[1]
    if not pin then return nil end
    return get_pin_time(pin), DeadBatches.get_name_from_pin(pin)
  end
  return kind
end

local DEAD_BATCH_KINDS = {}
for priority = 1, 3 do
  DEAD_BATCH_KINDS[priority] = define_dead_batch_kind(priority)
end

local COPIES = {}

function COPIES.peek(group)
  local member = call('ZRANGE', group.keys.copy_order, '0', '0')[1]
  if not member then return nil end
  local name = Pending.get_name_from_copy_order(member)
  return MessageID.get_time(Pending.load(group, name).message_id), name
end

function COPIES.drop(group, name)
  local copy = Pending.load(group, name)
  if copy.states ~= Batch.BLOCKED then
    local count = Settle.discard(group, copy)
    Group.record_dropped(group, count)
    Group.emit_ready(group)
    return count
  end
  -- A key queue cannot lose a middle element. The copy stays without its body, and the group counts
  -- it as dropped when it is leased.
  Partition.enable_references(group.partition)
  call('HDEL', group.keys.copy_bodies, name)
  call('ZREM', group.keys.copy_order, Pending.get_copy_order(copy))
  Pending.mark_changed(group, copy)
  Group.add_failed_bytes(group, 'copy_bytes', -copy.salt)
  copy.salt = 0
  return 1
end

local QUEUED_REDRIVES = {}

function QUEUED_REDRIVES.peek(group)
  local item = call('LRANGE', group.keys.redrive_queue, '0', '0')[1]
  if not item then return nil end
  return Redrive.is_queued_letter(item) and MessageID.get_time(item) or 0, item
end

function QUEUED_REDRIVES.drop(group, item)
  Util.pop_first(group.keys.redrive_queue)
  if not Redrive.is_queued_letter(item) then
    -- Its messages are dropped with their entry.
    Redrive.activate_queued_batch(group, item)
    return 0
  end
  Redrive.take_queued_letter(group, item)
  Group.record_dropped(group, 1)
  return 1
end

local DELAYED = { counts_as_messages = true }

-- Serials increase with the publish time. After a long gap in them, the item is false: dropping it
-- does nothing, and the next peek continues the search.
function DELAYED.peek(partition)
  local state = partition.state
  if state.delayed_count == 0 then return nil end
  for _ = 1, MAX_PROBED_SERIALS do
    local message = Delayed.load(partition, Delayed.encode_serial(state.min_delayed_serial))
    if message then return message.published_at, message end
    state.min_delayed_serial = state.min_delayed_serial + 1
    partition.is_changed = true
  end
  return 0, false
end

function DELAYED.drop(partition, message)
  if not message then return 0, math.huge end
  Delayed.remove(partition, { message })
  return 1, message.bytes
end

local Eviction = {}

-- Returns the sources of a partition.
function Eviction.open(partition)
  local sources = {}
  local function add_source(kind, owner)
    local source = { kind = kind, owner = owner }
    source.time, source.item = kind.peek(owner)
    if source.time then Util.append(sources, source) end
  end
  add_source(DELAYED, partition)
  for _, group in ipairs(partition.state.failed_bytes > 0 and Group.load_all(partition) or {}) do
    local state = group.state
    if state.dead_count > 0 then add_source(DEAD_LETTERS, group) end
    if state.copy_count > 0 then add_source(COPIES, group) end
    if state.queued_redrive_count > 0 then add_source(QUEUED_REDRIVES, group) end
    for priority = 1, state.dead_reference_bytes > 0 and 3 or 0 do
      add_source(DEAD_BATCH_KINDS[priority], group)
    end
  end
  return sources
end

-- Returns the source with the oldest item, or nil. Unless exceeds_bytes, only max_messages is
-- exceeded.
function Eviction.find_oldest(sources, exceeds_bytes)
  local oldest
  for _, source in ipairs(sources) do
    local is_eligible = source.time and (exceeds_bytes or source.kind.counts_as_messages)
    if is_eligible and (not oldest or source.time < oldest.time) then oldest = source end
  end
  return oldest
end

-- Returns whether the oldest item of source is a dead batch.
function Eviction.is_dead_batch(source)
  return source.kind.drop == drop_dead_letter and DeadBatches.is_name(source.item)
end

-- Drops the oldest item of one of sources, and returns the bytes that it read beyond the usual.
function Eviction.drop(partition, sources, source)
  local owner = source.owner
  local failed_bytes = partition.state.failed_bytes
  local count, bytes = source.kind.drop(owner, source.item)
  if owner ~= partition then GroupTransaction.flush(owner) end
  partition.state.dropped_count = partition.state.dropped_count + count
  partition.is_changed = true
  -- Two sources of a group can have the same item.
  for _, other in ipairs(sources) do
    if other.owner == owner then
      other.time, other.item = other.kind.peek(owner)
    end
  end
  return bytes or failed_bytes - partition.state.failed_bytes
end

return Eviction
