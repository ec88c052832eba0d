-- Creates the pending batches for entries that a group has just read.
local Batch = require('batch')
local Entry = require('entry')
local KeyQueues = require('key_queues')
local Pending = require('pending')
local Util = require('util')

local rep = string.rep
local append, describe = Util.append, Entry.describe

local MAX_RANGE_BYTES = 131072

local TrackEntries = {}

-- Returns the concatenated key hashes of entries[first..last], which have one message each.
function TrackEntries.get_range_key_hashes(entries, first, last, is_plain, priority)
  local hashes
  for index = first, last do
    local hash = Entry.get_key_hashes(entries[index][2], is_plain, priority, 1)
    if hashes then
      hashes[#hashes + 1] = hash ~= '' and hash or Entry.NO_KEY_HASH
    elseif hash ~= '' then
      hashes = { rep(Entry.NO_KEY_HASH, index - first), hash }
    end
  end
  return hashes and table.concat(hashes) or ''
end

-- Returns the last entry that can form a range with entries[first], and the range's bytes.
local function find_range_end(entries, first, is_plain)
  local id_width = #entries[first][1]
  local last, bytes = first - 1, 0
  while last < #entries and bytes < MAX_RANGE_BYTES and #entries[last + 1][1] == id_width do
    local count, raw_bytes = describe(entries[last + 1][2], is_plain)
    if count > 1 then break end
    last = last + 1
    bytes = bytes + raw_bytes
  end
  return last, bytes
end

-- Appends the batches for up to 240 consecutive entries to batches. options has nonce and
-- is_ordered. If contents is a table, one-message entries form ranges, and it receives each batch's
-- content. Returns the number of messages, their uncompressed bytes, and how many have a key.
function TrackEntries.track(group, priority, entries, options, batches, contents)
  local is_plain = group.partition.state.is_plain
  local message_count, total_bytes = 0, 0
  local keyed_batches
  local first = 1
  while first <= #entries do
    local id, content = entries[first][1], entries[first][2]
    local count, raw_bytes, salt = describe(content, is_plain)
    local last, entry_ids, key_hashes = first, '', ''
    if contents and count == 1 and first < #entries then
      last, raw_bytes = find_range_end(entries, first, is_plain)
    end
    if last > first then
      count = last - first + 1
      -- Distinguishes the range from its first entry, and from another group's range that starts
      -- there.
      salt = options.nonce
      content, entry_ids = Entry.flatten(entries, first, last)
      if options.is_ordered then
        key_hashes = TrackEntries.get_range_key_hashes(entries, first, last, is_plain, priority)
      end
    elseif options.is_ordered then
      key_hashes = Entry.get_key_hashes(content, is_plain, priority, count)
    end

    local name, rank = string.char(48 + priority) .. id, Pending.allocate_rank(group)
    local mean_bytes = math.floor(raw_bytes / count)
    local batch =
      Pending.create(group, name, options.nonce, mean_bytes, rank, rep(Batch.READY, count))
    batch.salt = salt
    batch.entry_ids = entry_ids
    batch.key_hashes = key_hashes
    batches[#batches + 1] = batch
    if contents then contents[batch] = content end
    if key_hashes ~= '' then keyed_batches = append(keyed_batches, batch) end
    message_count = message_count + count
    total_bytes = total_bytes + raw_bytes
    first = last + 1
  end
  group.state.ready_count = group.state.ready_count + message_count
  return message_count, total_bytes, keyed_batches and KeyQueues.enqueue(group, keyed_batches) or 0
end

return TrackEntries
