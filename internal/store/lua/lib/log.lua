-- A partition's logs: one stream for each priority in use.
--
-- The sequence number of an entry id that leat writes is the log's running message count, so a
-- backlog is a subtraction. Other Redis clients may add and remove entries too; Log.sync detects
-- that, and the counts are then estimates.
local Entry = require('entry')
local EntryID = require('entry_id')
local Partition = require('partition')
local Request = require('request')
local StreamGroups = require('stream_groups')
local Structs = require('structs')
local Util = require('util')

local call, pack = redis.call, struct.pack
local floor, max, min = math.floor, math.max, math.min
local get_log_key = Partition.get_log_key

-- Redis limits a read by count only, and entry sizes differ by a factor of a million. A read takes
-- up to MAX_READ_COUNT entries only if the log is known to have no large ones.
local LARGE_ENTRY_BYTES = 32768
local MAX_READ_COUNT = 128
local MAX_LARGE_READ_COUNT = 8

local Log = {}

function Log.new_state()
  local log = Structs.new_log()
  log.last_id = '0-0'
  return log
end

-- Reports that entries were removed which groups may have pending.
function Log.start_trim_epoch(partition)
  partition.state.trim_epoch = partition.state.trim_epoch + 1
  partition.is_changed = true
  Partition.emit_event(partition, 'lost')
end

-- Updates a log's counts after other clients have changed its stream, and returns the log.
function Log.sync(partition, priority)
  local state = partition.state
  local log, key = state.logs[priority], get_log_key(partition, priority)
  if not state.is_plain and call('XLEN', key) == log.entry_count then return log end
  local info = Util.to_map(redis.pcall('XINFO', 'STREAM', key))
  local length, added_count = info.length or 0, info['entries-added'] or 0
  if length == log.entry_count and added_count == log.added_entry_count then return log end

  local new_count = added_count
  if added_count >= log.added_entry_count then new_count = added_count - log.added_entry_count end
  if new_count > 0 then
    log.total_count = log.total_count + new_count
    state.published_count = state.published_count + new_count
    log.last_id = info['last-generated-id']
    log.external_id = log.last_id
    if length > 0 then
      log.bytes = log.bytes + new_count * Entry.get_bytes(info['last-entry'][2])
    end
  end
  if length < log.entry_count + new_count then
    local kept_ratio = length / (log.entry_count + new_count)
    local stored_count = log.total_count - log.removed_count - log.deleted_count
    log.bytes = floor(log.bytes * kept_ratio)
    log.removed_count = log.total_count - floor(stored_count * kept_ratio + 0.5)
    log.deleted_count = 0
    Log.start_trim_epoch(partition)
  end
  log.entry_count = length
  log.added_entry_count = added_count
  partition.is_changed = true
  return log
end

function Log.sync_all(partition)
  local logs = partition.state.logs
  for priority = 1, 3 do
    if logs[priority] then Log.sync(partition, priority) end
  end
end

-- Returns the number of the log's messages before an entry, or nil if its id is not a count.
function Log.get_offset(partition, priority, entry)
  local is_plain, log = partition.state.is_plain, partition.state.logs[priority]
  local count, _, _, earlier_bytes = Entry.describe(entry[2], is_plain)
  local is_own_plain = is_plain
    and (log.external_id == '' or EntryID.is_before(log.external_id, entry[1]))
  if not earlier_bytes and not is_own_plain then return nil end
  local _, sequence = EntryID.split(entry[1])
  return min(max(sequence - count, log.removed_count), log.total_count)
end

-- Advances removed_count to first_entry, past deleted entries. first_entry is nil for an empty log.
function Log.record_first_entry(partition, priority, first_entry)
  local log = partition.state.logs[priority]
  if not first_entry then
    log.bytes = 0
    log.removed_count = log.total_count
    log.deleted_count = 0
    return
  end
  local offset = Log.get_offset(partition, priority, first_entry) or log.removed_count
  log.deleted_count = max(log.deleted_count - (offset - log.removed_count), 0)
  log.removed_count = offset
end

-- Returns the first entry from start on, which is an id as XRANGE takes it; or nil.
function Log.get_first_entry(partition, priority, start)
  return call('XRANGE', get_log_key(partition, priority), start, '+', 'COUNT', '1')[1]
end

function Log.get_entry(partition, priority, id)
  return call('XRANGE', get_log_key(partition, priority), id, id)[1]
end

-- Returns the id after which a reader starts. start is 'latest', a time, or '' for the earliest.
function Log.get_start_id(log, start)
  if start == 'latest' then return log.last_id end
  local time = tonumber(start) or 0
  if time <= 0 then return '0-0' end
  return Util.format_integer(time - 1) .. '-18446744073709551615'
end

-- Returns the most entries that one command may read from a log, after offset messages.
function Log.get_max_read_count(log, offset)
  if log.external_id ~= '' or log.large_entry_end > offset then return MAX_LARGE_READ_COUNT end
  return MAX_READ_COUNT
end

-- Returns the count for the next read of byte_budget, after count items had bytes_read.
function Log.get_next_read_count(count, bytes_read, byte_budget, max_count)
  local fitting_count = floor(byte_budget * count / max(bytes_read, 1))
  return max(1, min(count * 8, max_count or MAX_READ_COUNT, fitting_count))
end

-- Returns the time for the ids of entries appended now, which is never before the last id's.
-- Creates the log if this priority has none.
function Log.prepare_append(partition, priority)
  local logs = partition.state.logs
  if not logs[priority] then
    logs[priority] = Log.new_state()
    for _, name in ipairs(call('SMEMBERS', partition.keys.groups)) do
      StreamGroups.create(get_log_key(partition, priority), name, '0')
    end
    partition.is_changed = true
  end
  local log = logs[priority]
  local time, sequence = EntryID.split(log.last_id)
  return max(partition.now, sequence > log.total_count and time + 1 or time)
end

-- Returns the bytes that an entry with fields[first..last] will take, with its pack header.
function Log.get_appended_bytes(partition, fields, first, last)
  local bytes = Entry.get_bytes(fields, first, last)
  return partition.state.is_plain and bytes or bytes + Entry.PACK_HEADER_FIELD_BYTES
end

-- Appends an entry with fields[first..last]. header has priority, message_count and raw_bytes; time
-- is from prepare_append. Returns the id, and the encoded pack header unless the log is plain.
function Log.append(partition, header, time, salt, fields, first, last)
  local log = partition.state.logs[header.priority]
  local key = get_log_key(partition, header.priority)
  local total_count = log.total_count + header.message_count
  local id = string.format('%d-%d', time, total_count)
  local pack_header
  if partition.state.is_plain then
    call('XADD', key, id, unpack(fields, first, last))
  else
    pack_header = pack(
      Entry.PACK_HEADER,
      Request.STORAGE_FORMAT,
      header.message_count,
      header.raw_bytes,
      salt,
      log.written_bytes
    )
    call('XADD', key, id, 'h', pack_header, unpack(fields, first, last))
  end
  local bytes = Log.get_appended_bytes(partition, fields, first, last)
  log.total_count = total_count
  log.entry_count = log.entry_count + 1
  log.added_entry_count = log.added_entry_count + 1
  log.last_id = id
  log.bytes = log.bytes + bytes
  log.written_bytes = log.written_bytes + bytes
  if bytes > LARGE_ENTRY_BYTES then log.large_entry_end = total_count end
  partition.is_changed = true
  return id, pack_header
end

-- Returns the entries with the concatenated ids entry_ids. A removed entry has no fields.
function Log.get_range_entries(partition, priority, entry_ids, entry_count)
  local width = #entry_ids / entry_count
  local key = get_log_key(partition, priority)
  local first_id, last_id = string.sub(entry_ids, 1, width), string.sub(entry_ids, -width)
  local found, entries = {}, {}
  for _, entry in ipairs(call('XRANGE', key, first_id, last_id, 'COUNT', entry_count)) do
    found[entry[1]] = entry
  end
  for index = 1, entry_count do
    local id = string.sub(entry_ids, (index - 1) * width + 1, index * width)
    entries[index] = found[id] or { id, {} }
  end
  return entries
end

-- Reads the content of a batch for a reply: the flattened entries of a range if entry_ids is not
-- empty, or else the fields of the entry first_id. Also returns the salt that identifies the
-- content, which for a range is range_salt, and its approximate cost in bytes.
function Log.get_content(partition, priority, first_id, entry_ids, range_salt)
  if entry_ids == '' then
    local entry = Log.get_entry(partition, priority, first_id)
    local fields = entry and entry[2] or {}
    local _, _, salt = Entry.describe(fields, partition.state.is_plain)
    return fields, salt, Entry.get_bytes(fields)
  end
  local entries = Log.get_range_entries(partition, priority, entry_ids, #entry_ids / #first_id)
  local cost = 0
  for _, entry in ipairs(entries) do
    cost = cost + Entry.get_bytes(entry[2]) + 1000
  end
  return Entry.flatten(entries, 1, #entries), range_salt, cost
end

return Log
