-- Dead letters that are stored as copies. dead_times orders their message ids by serial, and
-- dead_letters has their contents. Dead batches (dead_batches.lua) share both keys.
local Group = require('group')
local Structs = require('structs')
local Util = require('util')

local call = redis.call

local DeadLetters = {}

function DeadLetters.get_cost(encoded)
  return #encoded + Group.FAILED_OVERHEAD_BYTES
end

-- Returns the dead letter of a message, and its cost in bytes; or nil.
function DeadLetters.load(group, message_id)
  local encoded = call('HGET', group.keys.dead_letters, message_id)
  if not encoded then return nil end
  return Structs.decode_dead_letter(encoded), DeadLetters.get_cost(encoded)
end

-- letter has every field of DeadLetter but serial.
function DeadLetters.add(group, message_id, letter)
  local added = group.new_dead_letters or { ids = {}, letters = {} }
  group.new_dead_letters = added
  if not added.letters[message_id] then Util.append(added.ids, message_id) end
  letter.serial = Group.allocate_serial(group)
  added.letters[message_id] = letter
  group.state.dead_lettered_count = group.state.dead_lettered_count + 1
end

-- Deletes the dead letters of message_ids, which exist and cost these bytes together.
function DeadLetters.delete(group, message_ids, bytes)
  Util.call_chunked('HDEL', group.keys.dead_letters, message_ids)
  Util.call_chunked('ZREM', group.keys.dead_times, message_ids)
  group.state.dead_count = group.state.dead_count - #message_ids
  Group.add_failed_bytes(group, 'dead_bytes', -bytes)
end

function DeadLetters.save(group)
  local added = group.new_dead_letters
  if not added then return end
  group.new_dead_letters = false
  -- After a seek a message can be dead-lettered twice. The later dead letter replaces the earlier.
  local earlier = Util.get_hash_values(group.keys.dead_letters, added.ids)
  local fields, members = {}, {}
  local bytes = 0
  for index, id in ipairs(added.ids) do
    local letter = added.letters[id]
    local encoded = Structs.encode_dead_letter(letter)
    Util.append(fields, id, encoded)
    Util.append(members, Util.format_integer(letter.serial), id)
    bytes = bytes + DeadLetters.get_cost(encoded)
    if earlier[index] then
      bytes = bytes - DeadLetters.get_cost(earlier[index])
    else
      group.state.dead_count = group.state.dead_count + 1
    end
  end
  Util.call_chunked('HSET', group.keys.dead_letters, fields)
  Util.call_chunked('ZADD', group.keys.dead_times, members)
  Group.add_failed_bytes(group, 'dead_bytes', bytes)
end

return DeadLetters
