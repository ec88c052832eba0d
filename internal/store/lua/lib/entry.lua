-- The parts of a stream entry that Lua reads: the pack header and the key hashes.
local pack, unpack_struct = struct.pack, struct.unpack
local sub = string.sub

local ENTRY_OVERHEAD_BYTES = 24
local MAX_PACK_MESSAGES = 240
-- The format, the message count, the uncompressed bytes, a salt, and the log's earlier bytes.
local PACK_HEADER = '>BBI4I4I6'
local PACK_HEADER_BYTES = 16

local Entry = {}

Entry.MAX_PACK_MESSAGES = MAX_PACK_MESSAGES
Entry.PACK_HEADER = PACK_HEADER
Entry.PACK_HEADER_FIELD_BYTES = #'h' + PACK_HEADER_BYTES
Entry.KEY_HASH_BYTES = 8
Entry.NO_KEY_HASH = string.rep('\0', Entry.KEY_HASH_BYTES)

-- Returns the approximate memory of an entry with fields[first..last].
function Entry.get_bytes(fields, first, last)
  local bytes = ENTRY_OVERHEAD_BYTES
  for index = first or 1, last or #fields do
    bytes = bytes + #fields[index]
  end
  return bytes
end

-- Returns an entry's message count, uncompressed bytes and salt; for a pack also the bytes that the
-- log had before it. An entry that is not a pack is one message.
function Entry.describe(fields, is_plain)
  if not is_plain and fields[1] == 'h' and #fields[2] == PACK_HEADER_BYTES then
    local _, count, raw_bytes, salt, earlier_bytes = unpack_struct(PACK_HEADER, fields[2])
    if count >= 1 and count <= MAX_PACK_MESSAGES then
      return count, raw_bytes, salt, earlier_bytes
    end
  end
  return 1, Entry.get_bytes(fields), 0
end

function Entry.get_field(fields, name)
  for index = 1, #fields - 1, 2 do
    if fields[index] == name then return fields[index + 1] end
  end
  return nil
end

-- Returns the key hashes of an entry's message_count messages, or '' if none has a key.
function Entry.get_key_hashes(fields, is_plain, priority, message_count)
  if not is_plain then
    local hashes = Entry.get_field(fields, 'k')
    return hashes and #hashes == message_count * Entry.KEY_HASH_BYTES and hashes or ''
  end
  local key = Entry.get_field(fields, 'leat:key')
  if not key or key == '' then return '' end
  local digest = redis.sha1hex(string.char(priority) .. key)
  return pack('>I4I4', tonumber(sub(digest, 1, 8), 16), tonumber(sub(digest, 9, 16), 16))
end

-- Returns entries[first..last] as one list, because nested tables are slow in a reply: for each
-- entry the number of its fields and values, its id, and those. Also returns the concatenated ids.
function Entry.flatten(entries, first, last)
  local content, ids = {}, {}
  local length = 0
  for index = first, last do
    local id, fields = entries[index][1], entries[index][2]
    ids[index - first + 1] = id
    content[length + 1] = #fields
    content[length + 2] = id
    for offset = 1, #fields do
      content[length + 2 + offset] = fields[offset]
    end
    length = length + 2 + #fields
  end
  return content, table.concat(ids)
end

return Entry
