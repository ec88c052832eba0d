-- Idempotency records, in two hashes. After each dedup_window the older hash is deleted and the
-- newer replaces it. Neither has a TTL, so no eviction policy removes them.
--
-- A record is a mask (one byte), the write's time (six bytes), the write offsets that the mask
-- selects, and the caller's relative ids.
local Util = require('util')

local call, unpack_struct = redis.call, struct.unpack
local band, byte, sub = bit.band, string.byte, string.sub

local RECORD_OVERHEAD_BYTES = 70
-- In a stored mask: the record was written after a purge in the same millisecond.
local AFTER_PURGE = 16
-- In a caller's mask: the key is a message's, not a request's.
local MESSAGE_KEY = 32
local OFFSET_BITS = 15

local Dedup = {}

-- Returns the approximate memory of the records whose values are args[first..last].
function Dedup.get_record_bytes(args, first, last)
  local bytes = RECORD_OVERHEAD_BYTES * (last - first + 1)
  for index = first, last do
    bytes = bytes + #args[index]
  end
  return bytes
end

function Dedup.rotate(partition, window)
  local state, keys = partition.state, partition.keys
  if partition.now - state.dedup_rotated_at < window then return end
  if state.old_dedup_bytes > 0 then call('UNLINK', keys.old_dedup) end
  -- Cancel can have emptied the hash.
  if call('EXISTS', keys.dedup) == 1 then call('RENAME', keys.dedup, keys.old_dedup) end
  state.old_dedup_bytes = state.dedup_bytes
  state.dedup_bytes = 0
  state.dedup_rotated_at = partition.now
  partition.is_changed = true
end

local function is_record_valid(partition, record, requested_value, window)
  local mask, time = unpack_struct('>BI6', record)
  if partition.now - time > window then return false end
  -- A purge frees the keys of messages, and keeps those of requests.
  local purged_at = partition.state.purged_at
  if time > purged_at or band(byte(requested_value), MESSAGE_KEY) == 0 then return true end
  return time == purged_at and band(mask, AFTER_PURGE) ~= 0
end

-- args[first..] has count names, then count values. Returns {index from 0, record, ...} for the
-- names that have a valid record, or nil if none has.
function Dedup.find_duplicates(partition, args, first, count, window)
  Dedup.rotate(partition, window)
  local keys, last = partition.keys, first + count - 1
  local records = Util.get_hash_values(keys.dedup, args, first, last)
  local old_records = records
  if partition.state.old_dedup_bytes > 0 then
    old_records = Util.get_hash_values(keys.old_dedup, args, first, last)
  end
  local duplicates
  for index = 1, count do
    local record = records[index] or old_records[index]
    if record and is_record_valid(partition, record, args[last + index], window) then
      duplicates = Util.append(duplicates, index - 1, record)
    end
  end
  return duplicates
end

-- Returns the start of a record. offsets has the encoded offsets of the three priorities and of the
-- delayed messages, and mask one bit for each that is included.
function Dedup.encode_write_offsets(partition, offsets, mask)
  local flags = partition.state.purged_at == partition.now and AFTER_PURGE or 0
  local encoded = struct.pack('>BI6', mask + flags, partition.now)
  for index = 1, 4 do
    if band(mask, 2 ^ (index - 1)) ~= 0 then encoded = encoded .. offsets[index] end
  end
  return encoded
end

-- Stores the records that find_duplicates has checked.
function Dedup.add_records(partition, args, first, count, offsets)
  local fields, prefixes = {}, {}
  for index = 1, count do
    local value = args[first + count + index - 1]
    local mask = byte(value)
    local prefix = prefixes[mask]
    if not prefix then
      prefix = Dedup.encode_write_offsets(partition, offsets, band(mask, OFFSET_BITS))
      prefixes[mask] = prefix
    end
    fields[2 * index - 1] = args[first + index - 1]
    fields[2 * index] = prefix .. sub(value, 2)
  end
  Util.call_chunked('HSET', partition.keys.dedup, fields)
end

-- Deletes the record with this name if it was written at published_at. A later one belongs to
-- another message. Its bytes stay counted until its hash is deleted.
function Dedup.delete_record(partition, name, published_at)
  for _, key in ipairs({ partition.keys.dedup, partition.keys.old_dedup }) do
    local record = call('HGET', key, name)
    if record and unpack_struct('>I6', record, 2) == published_at then call('HDEL', key, name) end
  end
end

return Dedup
