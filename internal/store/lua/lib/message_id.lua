-- Finds a message in the log by its id, 'PARTITION{h,n,l}ENTRY.INDEX'. The id of a delayed message
-- has a capital letter, and its due time and serial instead of the entry id.
local Delayed = require('delayed')
local EntryID = require('entry_id')
local Log = require('log')

local PRIORITIES = { h = 1, n = 2, l = 3, H = 1, N = 2, L = 3 }

local MessageID = {}

local function parse(id)
  local letter, entry_id, index = string.match(id, '^%d+([hnlHNL])(%d+-%d+)%.(%d+)$')
  if not letter then return nil end
  return PRIORITIES[letter], entry_id, index + 1, letter ~= string.lower(letter)
end

-- Returns when the message entered the log.
function MessageID.get_time(id)
  return tonumber(string.match(id, '^%d+%a(%d+)'))
end

-- Returns the priority and the id of the entry that has the message unless it was trimmed; or nil.
function MessageID.find_entry_id(partition, id)
  local priority, entry_id, _, is_delayed = parse(id)
  if is_delayed then
    entry_id = Delayed.find_promoted_entry_id(partition, priority, EntryID.split(entry_id))
  end
  return entry_id and priority, entry_id
end

-- Returns the message's priority, entry id and index from 1; or nil.
function MessageID.find_position(partition, id)
  local priority, entry_id, index, is_delayed = parse(id)
  if not is_delayed then return priority, entry_id, index end
  local due, serial = EntryID.split(entry_id)
  entry_id = Delayed.find_promoted_entry_id(partition, priority, due, serial)
  local entry = entry_id and Log.get_entry(partition, priority, entry_id)
  index = entry and Delayed.find_index_in_entry(partition, entry[2], due, serial)
  return index and priority, entry_id, index
end

return MessageID
