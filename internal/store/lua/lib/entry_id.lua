-- Parses, compares and orders stream entry ids.
local find, match, rep, sub = string.find, string.match, string.rep, string.sub

local PADDED_DIGITS = 20

local EntryID = {}

-- The length of a sort key: the priority and two padded numbers.
EntryID.SORT_KEY_LENGTH = 1 + 2 * PADDED_DIGITS

-- Returns the time and the sequence number.
function EntryID.split(id)
  local dash = find(id, '-', 1, true)
  return tonumber(sub(id, 1, dash - 1)), tonumber(sub(id, dash + 1))
end

function EntryID.is_before(id, other_id)
  local time, sequence = EntryID.split(id)
  local other_time, other_sequence = EntryID.split(other_id)
  return time < other_time or (time == other_time and sequence < other_sequence)
end

-- Returns the earlier id. Either may be nil.
function EntryID.get_earlier(id, other_id)
  if not id or (other_id and EntryID.is_before(other_id, id)) then return other_id end
  return id
end

-- Returns the two numbers at the start of id, padded with zeros so that they sort as text.
function EntryID.pad(id)
  local time, sequence = match(id, '^(%d+)-(%d+)')
  return rep('0', PADDED_DIGITS - #time) .. time, rep('0', PADDED_DIGITS - #sequence) .. sequence
end

-- Returns a string that sorts by priority, then by id.
function EntryID.to_sort_key(priority, id)
  local time, sequence = EntryID.pad(id)
  return priority .. time .. sequence
end

-- Returns the id in the sort key at the start of text.
function EntryID.from_sort_key(text)
  local time = sub(text, 2, 1 + PADDED_DIGITS)
  local sequence = sub(text, 2 + PADDED_DIGITS, EntryID.SORT_KEY_LENGTH)
  return match(time, '^0*(%d+)$') .. '-' .. match(sequence, '^0*(%d+)$')
end

-- Returns the index of id in a concatenation of ids that have the length width, or nil.
function EntryID.find_index(ids, width, id)
  if #id ~= width then return nil end
  local offset = find(ids, id, 1, true)
  while offset and (offset - 1) % width ~= 0 do
    offset = find(ids, id, offset + 1, true)
  end
  return offset and (offset - 1) / width + 1
end

return EntryID
