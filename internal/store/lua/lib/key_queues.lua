-- The unsettled messages of one ordering key form a linked queue: key_tails has the position of the
-- last, and key_links leads from each position to the next. Only the head is not BLOCKED.
local Batch = require('batch')
local Entry = require('entry')
local Pending = require('pending')
local Util = require('util')

local byte, sub = string.byte, string.sub
local call_chunked, get_hash_values = Util.call_chunked, Util.get_hash_values
local get_position = Batch.get_position
local KEY_HASH_BYTES, NO_KEY_HASH = Entry.KEY_HASH_BYTES, Entry.NO_KEY_HASH

local READY_CODE = byte(Batch.READY)
local REDRIVE_MARK_CODE = byte('!')

local KeyQueues = {}

-- Appends the ready keyed messages of changed batches to their queues, and blocks those whose key
-- is locked. Returns the number of keyed messages.
function KeyQueues.enqueue(group, batches)
  local hashes, owners, indexes = {}, {}, {}
  local count = 0
  for _, batch in ipairs(batches) do
    local states, key_hashes = batch.states, batch.key_hashes
    for index = 1, #key_hashes / KEY_HASH_BYTES do
      local hash = sub(key_hashes, (index - 1) * KEY_HASH_BYTES + 1, index * KEY_HASH_BYTES)
      if hash ~= NO_KEY_HASH and byte(states, index) == READY_CODE then
        count = count + 1
        hashes[count] = hash
        owners[count] = batch
        indexes[count] = index
      end
    end
  end

  local stored_tails = get_hash_values(group.keys.key_tails, hashes)
  local new_tails, tail_fields, link_fields = {}, {}, {}
  local blocked_count = 0
  for item = 1, count do
    local batch, index, hash = owners[item], indexes[item], hashes[item]
    local position = get_position(batch, index)
    local predecessor = new_tails[hash] or stored_tails[item]
    if predecessor then
      blocked_count = blocked_count + 1
      link_fields[2 * blocked_count - 1] = predecessor
      link_fields[2 * blocked_count] = position
      batch.states = sub(batch.states, 1, index - 1)
        .. Batch.BLOCKED
        .. sub(batch.states, index + 1)
    end
    new_tails[hash] = position
    tail_fields[2 * item - 1] = hash
    tail_fields[2 * item] = position
  end
  group.state.ready_count = group.state.ready_count - blocked_count
  group.state.blocked_count = group.state.blocked_count + blocked_count
  call_chunked('HSET', group.keys.key_tails, tail_fields)
  call_chunked('HSET', group.keys.key_links, link_fields)
  return count
end

-- Records that messages first..last, each the head of its queue, are complete.
function KeyQueues.dequeue(group, batch, first, last)
  if batch.key_hashes == '' then return end
  if not group.released_positions then
    group.released_positions = {}
    group.released_key_hashes = {}
  end
  local positions, hashes = group.released_positions, group.released_key_hashes
  local count = #positions
  for index = first, last do
    local hash = Batch.get_key_hash(batch, index)
    if hash then
      count = count + 1
      positions[count] = get_position(batch, index)
      hashes[count] = hash
    end
  end
end

-- Makes the successors of the dequeued messages ready, and deletes the queues that have none.
function KeyQueues.release_key_locks(group)
  local positions, hashes = group.released_positions, group.released_key_hashes
  if not positions then return end
  group.released_positions = false
  local free_hashes, linked_positions, names, indexes = {}, {}, {}, {}
  local count = 0
  for item, successor in ipairs(get_hash_values(group.keys.key_links, positions)) do
    if successor then
      count = count + 1
      linked_positions[count] = positions[item]
      -- A blocked message has not failed, so only a redrive can be a copy.
      names[count] = byte(successor, -2) == REDRIVE_MARK_CODE and successor or sub(successor, 1, -3)
      indexes[count] = byte(successor, -1) + 1
    else
      free_hashes[item - count] = hashes[item]
    end
  end
  call_chunked('HDEL', group.keys.key_tails, free_hashes)
  call_chunked('HDEL', group.keys.key_links, linked_positions)
  Pending.load_all(group, names)
  for item = 1, count do
    Pending.make_ready(group, group.batches[names[item]], indexes[item], indexes[item])
  end
  group.state.blocked_count = group.state.blocked_count - count
end

return KeyQueues
