-- The ids and headers of the latest large packs of the normal priority. The broker that wrote a
-- pack still has it cached, so a group can read the header from here and Lua does not copy the
-- body.
local Entry = require('entry')
local EntryID = require('entry_id')
local Partition = require('partition')
local Util = require('util')

local call, pack, unpack_struct = redis.call, struct.pack, struct.unpack

local ITEM = '>I6I6c16' -- time, sequence number, pack header
local ITEM_BYTES = 28
local MAX_ITEMS = 64
-- How long a broker is expected to have a pack that it wrote, in milliseconds.
local CACHE_TTL = 50
local CACHE_TAG_UNIT = 2 ^ 24

local RecentPacks = {}

-- Copying a smaller pack costs less than the second call after a cache miss.
RecentPacks.MIN_BYTES = 4096

function RecentPacks.get_cache_tag(salt)
  return math.floor(salt / CACHE_TAG_UNIT)
end

-- Returns whether the broker with cache_tag is expected to have the pack written at time with salt.
function RecentPacks.is_cached(partition, time, salt, cache_tag)
  return RecentPacks.get_cache_tag(salt) == cache_tag and partition.now - time < CACHE_TTL
end

function RecentPacks.encode_item(id, pack_header)
  local time, sequence = EntryID.split(id)
  return pack(ITEM, time, sequence, pack_header)
end

-- Adds concatenated items, and removes those that are too old or too many.
function RecentPacks.add(partition, new_items)
  local items = (call('GET', partition.keys.recent) or '') .. new_items
  local offset = 1
  while
    #items - offset > MAX_ITEMS * ITEM_BYTES
    or partition.now - unpack_struct('>I6', items, offset) >= CACHE_TTL
  do
    offset = offset + ITEM_BYTES
  end
  call('SET', partition.keys.recent, string.sub(items, offset))
  partition.state.recent_written_at = partition.now
end

-- Does what XREADGROUP would for the group's next packs, as long as they are listed here and cached
-- by the broker with cache_tag, until max_count messages or max_bytes are reached. Returns their
-- entries with only the header field, or nil.
function RecentPacks.read(group, cache_tag, max_count, max_bytes)
  local partition = group.partition
  if partition.now - partition.state.recent_written_at >= CACHE_TTL then return nil end
  local items = call('GET', partition.keys.recent) or ''
  local read_offset = group.state.read_offsets[Partition.NORMAL_PRIORITY]
  local ids, headers = {}, {}
  for offset = 1, #items, ITEM_BYTES do
    local time, sequence, header = unpack_struct(ITEM, items, offset)
    if sequence > read_offset then
      local _, count, raw_bytes, salt = unpack_struct(Entry.PACK_HEADER, header)
      if sequence - count ~= read_offset or max_count <= 0 or max_bytes <= 0 then break end
      if not RecentPacks.is_cached(partition, time, salt, cache_tag) then break end
      local id = string.format('%d-%d', time, sequence)
      ids[#ids + 1] = id
      headers[id] = header
      read_offset = sequence
      max_count = max_count - count
      max_bytes = max_bytes - raw_bytes
    end
  end
  local last_id = ids[#ids]
  if not last_id then return nil end
  Util.append(ids, 'FORCE', 'JUSTID')
  Util.append(ids, 'LASTID', last_id)
  local key = Partition.get_log_key(partition, Partition.NORMAL_PRIORITY)
  local entries =
    redis.pcall('XCLAIM', key, group.name, group.state.consumer_name, '0', unpack(ids))
  for index, id in ipairs(entries) do
    entries[index] = { id, { 'h', headers[id] } }
  end
  return entries[1] and entries
end

return RecentPacks
