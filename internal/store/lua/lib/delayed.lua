-- Delayed messages. Each is stored under its serial until it is due, and is then promoted to the
-- log.
local Entry = require('entry')
local EntryID = require('entry_id')
local Log = require('log')
local Partition = require('partition')
local Util = require('util')

local call, pack, unpack_struct = redis.call, struct.pack, struct.unpack
local append, call_chunked = Util.append, Util.call_chunked

local OVERHEAD_BYTES = 200
local KEY_DIGEST_BYTES = 16
local MAX_SERIAL = string.rep('\255', 6)
-- In the promoted index, a priority, due time and serial precede the entry id.
local PROMOTED_PREFIX_BYTES = 13
local MAX_PROMOTED_COUNT = 2 * Entry.MAX_PACK_MESSAGES
local MAX_PROMOTED_BYTES = 1048576
local MAX_PACK_BYTES = 65536

local Delayed = {}

function Delayed.encode_serial(serial)
  return pack('>I6', serial)
end

-- Returns the message with an encoded serial, or nil.
function Delayed.load(partition, name)
  local encoded = call('HGET', partition.keys.delayed, name)
  if not encoded then return nil end
  local priority, due, published_at, key_digest, fields, dedup_name = cmsgpack.unpack(encoded)
  local message = {
    name = name,
    serial = unpack_struct('>I6', name),
    priority = priority,
    due = due,
    published_at = published_at,
    key_digest = key_digest,
    fields = fields,
    bytes = #encoded + OVERHEAD_BYTES,
  }
  if dedup_name then message.dedup_name = dedup_name end
  return message
end

-- Returns the message that an id with this priority, due time and serial names, or nil.
function Delayed.find(partition, priority, due, serial)
  local message = Delayed.load(partition, Delayed.encode_serial(serial))
  if message and message.priority == priority and message.due == due then return message end
  return nil
end

-- Adds a message to write, which may be nil, and returns write. Nothing is stored before
-- Delayed.save.
function Delayed.add_to_write(partition, write, header, key_digest, dedup_name, fields)
  write = write or { count = 0, bytes = 0, times = {}, messages = {}, keys = {} }
  local now = partition.now
  local name = Delayed.encode_serial(partition.state.next_delayed_serial + write.count)
  local due = math.max(now, header.is_relative and now + header.time or header.time)
  local encoded = cmsgpack.pack(header.priority, due, now, key_digest, fields)
  if dedup_name ~= '' then encoded = encoded .. cmsgpack.pack(dedup_name) end
  append(write.times, Util.format_integer(due), name)
  append(write.messages, name, encoded)
  if key_digest ~= '' then append(write.keys, '0', key_digest .. name) end
  write.count = write.count + 1
  write.bytes = write.bytes + #encoded + OVERHEAD_BYTES
  return write
end

function Delayed.save(partition, write)
  local state, keys = partition.state, partition.keys
  call_chunked('ZADD', keys.delayed_times, write.times)
  call_chunked('HSET', keys.delayed, write.messages)
  call_chunked('ZADD', keys.delayed_by_key, write.keys)
  if state.delayed_count == 0 then state.min_delayed_serial = state.next_delayed_serial end
  state.next_delayed_serial = state.next_delayed_serial + write.count
  state.delayed_count = state.delayed_count + write.count
  state.delayed_bytes = state.delayed_bytes + write.bytes
  partition.is_changed = true
end

function Delayed.remove(partition, messages)
  local state, keys = partition.state, partition.keys
  local names, key_members = {}, {}
  for index, message in ipairs(messages) do
    names[index] = message.name
    if message.key_digest ~= '' then append(key_members, message.key_digest .. message.name) end
    state.delayed_bytes = state.delayed_bytes - message.bytes
  end
  state.delayed_count = state.delayed_count - #messages
  partition.is_changed = true
  call_chunked('ZREM', keys.delayed_times, names)
  call_chunked('HDEL', keys.delayed, names)
  call_chunked('ZREM', keys.delayed_by_key, key_members)
end

-- Returns the encoded serials of up to max_count messages of a key, from min_serial on.
function Delayed.list_by_key(partition, key_digest, min_serial, max_count)
  local from = '[' .. key_digest .. Delayed.encode_serial(min_serial)
  local to = '[' .. key_digest .. MAX_SERIAL
  local key = partition.keys.delayed_by_key
  local names = call('ZRANGE', key, from, to, 'BYLEX', 'LIMIT', '0', max_count)
  for index, member in ipairs(names) do
    names[index] = string.sub(member, KEY_DIGEST_BYTES + 1)
  end
  return names
end

-- Returns whether any of the concatenated key digests has a delayed message.
function Delayed.has_any_key(partition, key_digests)
  for offset = 1, #key_digests, KEY_DIGEST_BYTES do
    local key_digest = string.sub(key_digests, offset, offset + KEY_DIGEST_BYTES - 1)
    if Delayed.list_by_key(partition, key_digest, 0, '1')[1] then return true end
  end
  return false
end

-- Returns when the next message is due, or 0. A message is due once its millisecond has ended.
function Delayed.get_next_due_time(partition)
  if partition.state.delayed_count == 0 then return 0 end
  return Util.get_min_score(partition.keys.delayed_times) + 1
end

-- Returns the fields and the uncompressed bytes of the entry for messages: one if the log is plain.
function Delayed.build_entry(partition, messages)
  if partition.state.is_plain then
    local message = messages[1]
    local identity = string.format('%d-%d-%d', message.due, message.serial, message.published_at)
    return append(message.fields, 'leat:delayed', identity), 0
  end
  local records, key_hashes, identities = { '\0' }, {}, {}
  local has_keys = false
  for index, message in ipairs(messages) do
    records[index + 1] = message.fields[1]
    key_hashes[index] = message.fields[2]
    identities[index] = pack('>I6I6I6', message.due, message.serial, message.published_at)
    has_keys = has_keys or message.key_digest ~= ''
  end
  local body = table.concat(records)
  local joined_hashes = has_keys and table.concat(key_hashes) or ''
  return { 'p', body, 'k', joined_hashes, 'o', table.concat(identities) }, #body - 1
end

-- Returns the index in a promoted entry of the message with this due time and serial, or nil.
function Delayed.find_index_in_entry(partition, fields, due, serial)
  if partition.state.is_plain then
    local identity = Entry.get_field(fields, 'leat:delayed') or ''
    return string.find(identity, string.format('%d-%d-', due, serial), 1, true)
  end
  local identities = Entry.get_field(fields, 'o') or ''
  for offset = 1, #identities, 18 do
    local found_due, found_serial = unpack_struct('>I6I6', identities, offset)
    if found_due == due and found_serial == serial then return (offset - 1) / 18 + 1 end
  end
  return nil
end

-- Messages are promoted in the order of these prefixes.
local function encode_promoted_prefix(priority, due, serial)
  return pack('>BI6I6', priority, due, serial)
end

-- Returns the id of the only entry that can contain a promoted message, or nil.
function Delayed.find_promoted_entry_id(partition, priority, due, serial)
  local from = '(' .. encode_promoted_prefix(priority, due, serial + 1)
  local to = '[' .. string.char(priority)
  local key = partition.keys.promoted
  local member = call('ZRANGE', key, from, to, 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
  return member and string.sub(member, PROMOTED_PREFIX_BYTES + 1)
end

-- Removes up to max_count index members of entries before first_id, or of any entries if it is nil.
function Delayed.trim_promoted_index(partition, priority, first_id, max_count)
  local key = partition.keys.promoted
  local from, to = '[' .. string.char(priority), '(' .. string.char(priority + 1)
  local trimmed
  for _, member in ipairs(call('ZRANGE', key, from, to, 'BYLEX', 'LIMIT', '0', max_count)) do
    local id = string.sub(member, PROMOTED_PREFIX_BYTES + 1)
    if first_id and not EntryID.is_before(id, first_id) then break end
    trimmed = append(trimmed, member)
  end
  call_chunked('ZREM', key, trimmed)
end

-- Returns a bounded number of due messages, and the same messages as packs for each priority.
local function load_due_messages(partition, pack_size)
  local key, before = partition.keys.delayed_times, '(' .. Util.format_integer(partition.now)
  local names = call('ZRANGE', key, '-inf', before, 'BYSCORE', 'LIMIT', '0', MAX_PROMOTED_COUNT)
  local messages, packs_by_priority = {}, { {}, {}, {} }
  local total_bytes = 0
  for index, name in ipairs(names) do
    local message = Delayed.load(partition, name)
    local packs = packs_by_priority[message.priority]
    local open_pack = packs[#packs]
    if not open_pack or #open_pack >= pack_size or open_pack.bytes >= MAX_PACK_BYTES then
      open_pack = { bytes = 0 }
      append(packs, open_pack)
    end
    append(open_pack, message)
    open_pack.bytes = open_pack.bytes + message.bytes - OVERHEAD_BYTES
    messages[index] = message
    total_bytes = total_bytes + message.bytes
    if total_bytes >= MAX_PROMOTED_BYTES then break end
  end
  return messages, packs_by_priority
end

-- Moves a bounded number of due messages to the log, in the order of their due times.
function Delayed.promote(partition, pack_size, salt)
  local messages, packs_by_priority = load_due_messages(partition, pack_size)
  if #messages == 0 then return end
  Log.sync_all(partition)
  local index_members = {}
  for priority, packs in ipairs(packs_by_priority) do
    local time = #packs > 0 and Log.prepare_append(partition, priority)
    for _, members in ipairs(packs) do
      local fields, raw_bytes = Delayed.build_entry(partition, members)
      local header = { priority = priority, message_count = #members, raw_bytes = raw_bytes }
      local id = Log.append(partition, header, time, salt, fields, 1, #fields)
      local prefix = encode_promoted_prefix(priority, members[1].due, members[1].serial)
      append(index_members, '0', prefix .. id)
    end
  end
  call_chunked('ZADD', partition.keys.promoted, index_members)
  Delayed.remove(partition, messages)
  Partition.emit_event(partition, 'log')
end

return Delayed
