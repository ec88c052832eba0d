-- flags: allow-oom-variant
-- Stores entries and delayed messages, all or none.
-- Arguments:
--   1 Limits
--   2 PublishHeader
--   3 key_digests    the concatenated digests of the messages' keys, or '' if they are not supplied
--   4 source_list    or ''; if set, three more: oldest_is_left, item count, SHA-1 of the items
--   then dedup_count names, and dedup_count values (dedup.lua)
--   then the concatenated EntryHeaders, and the fields of all entries
--   then for each delayed message a DelayedHeader, its key digest, its dedup name and its fields
-- Results:
--   1 stored bytes
--   2 the outcome, and after it:
--     'stored'     the write offsets; when the next delayed message is due, or 0; groups_caught_up
--     'duplicate'  {index, record, ...} for the dedup names that exist
--     'full'       whether by max_messages; the slowest group, or ''; next_expiry
--     'trimming'   capacity is being freed
--     'promoting'  delayed messages are due that a key of this write must not overtake
--     'list changed'  the items are no longer the oldest of source_list
--     'id overflow'   the ids of an external stream are too large to be times
local Capacity = require('capacity')
local Dedup = require('dedup')
local Delayed = require('delayed')
local EntryID = require('entry_id')
local Log = require('log')
local Partition = require('partition')
local RecentPacks = require('recent_packs')
local Request = require('request')
local StreamGroups = require('stream_groups')
local Structs = require('structs')
local Util = require('util')

local call, pack = redis.call, struct.pack
local read_text = Request.read_text
local NORMAL_PRIORITY = Partition.NORMAL_PRIORITY

local DELAYED_OFFSETS_INDEX, DELAYED_OFFSETS_BIT = 4, 8
local MAX_ENTRY_TIME = 2 ^ 48
local CACHE_TAG_UNIT = 2 ^ 24
-- Groups within this many messages of the end have caught up.
local CAUGHT_UP_COUNT = 20000
local LAG_CHECK_INTERVAL = 100

local function read_source_list(request)
  local key = read_text(request)
  if key == '' then return nil end
  local list = { key = key }
  list.oldest_is_left = Request.read_boolean(request)
  list.count = Request.read_number(request)
  list.digest = read_text(request)
  return list
end

local function read_entries(partition, request, write)
  local headers, args = read_text(request), request.args
  for offset = 1, #headers, Structs.ENTRY_HEADER_BYTES do
    local entry = Structs.decode_entry_header(headers, offset)
    entry.first = request.arg_index + 1
    entry.last = request.arg_index + entry.field_count
    request.arg_index = entry.last
    write.entries[#write.entries + 1] = entry
    write.bytes = write.bytes + Log.get_appended_bytes(partition, args, entry.first, entry.last)
    write.count = write.count + entry.message_count
    write.times[entry.priority] = 0
  end
end

local function read_delayed_messages(partition, request, write)
  while Request.has_more_args(request) do
    local header = Structs.decode_delayed_header(read_text(request))
    local key_digest = read_text(request)
    local dedup_name = read_text(request)
    local fields = Request.read_list(request, header.field_count)
    write.delayed =
      Delayed.add_to_write(partition, write.delayed, header, key_digest, dedup_name, fields)
    write.times[header.priority] = 0
  end
  if write.delayed then
    write.bytes = write.bytes + write.delayed.bytes
    write.count = write.count + write.delayed.count
  end
end

local function read_write(partition, request, dedup_count)
  local write = {
    entries = {},
    times = { false, false, false }, -- for each priority in use, the time of its new ids
    bytes = 0,
    count = 0,
    dedup_first = request.arg_index + 1,
    dedup_bytes = 0,
    delayed = false,
  }
  request.arg_index = request.arg_index + 2 * dedup_count
  write.dedup_bytes =
    Dedup.get_record_bytes(request.args, write.dedup_first + dedup_count, request.arg_index)
  write.bytes = write.dedup_bytes
  read_entries(partition, request, write)
  read_delayed_messages(partition, request, write)
  return write
end

local function has_oldest_items(list)
  local first, last = -list.count, -1
  if list.oldest_is_left then
    first, last = 0, list.count - 1
  end
  local items = call('LRANGE', list.key, first, last)
  return #items == list.count and redis.sha1hex(table.concat(items, '\0')) == list.digest
end

local function remove_oldest_items(list)
  if list.oldest_is_left then
    call('LTRIM', list.key, list.count, -1)
  else
    call('LTRIM', list.key, 0, -list.count - 1)
  end
end

local function has_due_messages(partition)
  local due = Delayed.get_next_due_time(partition)
  return due > 0 and due <= partition.now
end

-- Promotes due messages. Returns whether none remains that the write's keys could overtake.
local function promote_before_keys(partition, limits, salt, key_digests)
  if not has_due_messages(partition) then return true end
  if key_digests ~= '' and not Delayed.has_any_key(partition, key_digests) then return true end
  Delayed.promote(partition, limits.pack_size, salt % CACHE_TAG_UNIT)
  return not has_due_messages(partition)
end

-- Frees capacity for the write. If it still does not fit, returns the outcome and its results.
local function free_capacity(partition, limits, write)
  local bytes, count = write.bytes, write.count
  local has_more = Capacity.can_fit(partition, limits, bytes, count)
    and Capacity.trim(partition, limits, bytes, count)
  if not Capacity.is_exceeded(partition, limits, bytes, count) then return nil end
  if has_more then return { 'trimming' } end
  local is_by_count = Capacity.exceeds_bytes(partition, limits, bytes) and 0 or 1
  local slowest_group = Capacity.find_slowest_group(partition)
  return { 'full', is_by_count, slowest_group, partition.state.next_expiry }
end

local function append_entries(partition, write, salt, args)
  local recent_items = ''
  for _, entry in ipairs(write.entries) do
    local time = write.times[entry.priority]
    local id, pack_header = Log.append(partition, entry, time, salt, args, entry.first, entry.last)
    -- A pack with keys has a second field, which a group must read from the log.
    if
      salt >= CACHE_TAG_UNIT
      and entry.raw_bytes >= RecentPacks.MIN_BYTES
      and entry.priority == NORMAL_PRIORITY
      and entry.field_count == 2
    then
      recent_items = recent_items .. RecentPacks.encode_item(id, pack_header)
    end
  end
  if recent_items ~= '' then RecentPacks.add(partition, recent_items) end
end

local function check_group_lag(partition)
  local state = partition.state
  if state.is_plain or partition.now - state.lag_checked_at < LAG_CHECK_INTERVAL then return end
  local groups = StreamGroups.list(Partition.get_log_key(partition, NORMAL_PRIORITY))
  state.lag_checked_at = partition.now
  state.groups_caught_up = #groups > 0
  for _, group in ipairs(groups) do
    local _, read_offset = EntryID.split(group['last-delivered-id'])
    if state.logs[NORMAL_PRIORITY].total_count - read_offset >= CAUGHT_UP_COUNT then
      state.groups_caught_up = false
    end
  end
end

-- Returns the outcome and its results.
local function store_write(partition, header, write, list, args)
  local state = partition.state
  local offsets = { '', '', '', pack('>I6I6', partition.now, state.next_delayed_serial) }
  local mask, highest_priority = DELAYED_OFFSETS_BIT, 3
  for priority = DELAYED_OFFSETS_INDEX - 1, 1, -1 do
    if write.times[priority] then
      local time = Log.prepare_append(partition, priority)
      if time >= MAX_ENTRY_TIME then return 'id overflow' end
      write.times[priority] = time
      offsets[priority] = pack('>I6I6', time, state.logs[priority].total_count)
      mask = mask + 2 ^ (priority - 1)
      highest_priority = priority
    end
  end

  append_entries(partition, write, header.salt, args)
  if write.delayed then Delayed.save(partition, write.delayed) end
  if header.dedup_count > 0 then
    Dedup.add_records(partition, args, write.dedup_first, header.dedup_count, offsets)
  end
  if list then remove_oldest_items(list) end
  state.published_count = state.published_count + write.count
  state.dedup_bytes = state.dedup_bytes + write.dedup_bytes
  if header.min_ttl > 0 then
    state.next_expiry = Util.get_earlier_time(state.next_expiry, partition.now + header.min_ttl)
  end
  partition.is_changed = true
  Partition.emit_event(partition, 'log ' .. string.char(48 + highest_priority))
  check_group_lag(partition)
  return 'stored',
    Dedup.encode_write_offsets(partition, offsets, mask),
    write.delayed and Delayed.get_next_due_time(partition) or 0,
    Util.to_integer(state.groups_caught_up)
end

-- Returns the outcome and its results.
local function publish(partition, request)
  local limits = Structs.decode_limits(read_text(request))
  local header = Structs.decode_publish_header(read_text(request))
  local key_digests = read_text(request)
  local list = read_source_list(request)
  local write, args = read_write(partition, request, header.dedup_count), request.args

  if header.dedup_count > 0 then
    local first, window = write.dedup_first, limits.dedup_window
    local duplicates = Dedup.find_duplicates(partition, args, first, header.dedup_count, window)
    if duplicates then
      -- The caller's WAIT covers the original write only if this call writes too.
      partition.is_changed = true
      return 'duplicate', duplicates
    end
  end
  if list and not has_oldest_items(list) then return 'list changed' end
  if header.has_keys and not promote_before_keys(partition, limits, header.salt, key_digests) then
    return 'promoting'
  end
  Log.sync_all(partition)
  if Capacity.is_exceeded(partition, limits, write.bytes, write.count) then
    local rejection = free_capacity(partition, limits, write)
    if rejection then return unpack(rejection) end
  end
  return store_write(partition, header, write, list, args)
end

local function prepend_stored_bytes(partition, ...)
  return Partition.get_stored_bytes(partition), ...
end

return Partition.define_function(function(partition, request)
  return prepend_stored_bytes(partition, publish(partition, request))
end)
