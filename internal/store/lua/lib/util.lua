-- List helpers, and Redis commands with any number of arguments.
local call = redis.call
local format, min = string.format, math.min

-- unpack is limited to about 8,000 values.
local MAX_COMMAND_ARGS = 4000

local Util = {}

-- Concatenation would keep only 14 digits, and Redis converts numbers more slowly.
function Util.format_integer(number)
  return format('%d', number)
end

function Util.to_integer(boolean)
  return boolean and 1 or 0
end

-- Appends one or two values to list, and returns it. Creates the list if it is nil, so that a list
-- that stays empty is never allocated.
function Util.append(list, first, second)
  if not list then return { first, second } end
  local length = #list
  list[length + 1] = first
  -- Even a nil would take a hash slot, and make Lua resize the table.
  if second ~= nil then list[length + 2] = second end
  return list
end

-- Calls `command key [option] args...`, in chunks. args may be nil.
function Util.call_chunked(command, key, args, option)
  for first = 1, args and #args or 0, MAX_COMMAND_ARGS do
    local last = min(first + MAX_COMMAND_ARGS - 1, #args)
    if option then
      call(command, key, option, unpack(args, first, last))
    else
      call(command, key, unpack(args, first, last))
    end
  end
end

-- Returns the values of fields[first..last] in a hash, with false for a missing field.
function Util.get_hash_values(key, fields, first, last)
  first = first or 1
  last = last or #fields
  if first > last then return {} end
  local values = call('HMGET', key, unpack(fields, first, min(first + MAX_COMMAND_ARGS - 1, last)))
  for index = first + MAX_COMMAND_ARGS, last, MAX_COMMAND_ARGS do
    local chunk = call('HMGET', key, unpack(fields, index, min(index + MAX_COMMAND_ARGS - 1, last)))
    for offset = 1, #chunk do
      values[index - first + offset] = chunk[offset]
    end
  end
  return values
end

-- Removes and returns the first item of a list, or nil. LPOP would need one more ACL rule.
function Util.pop_first(key)
  local item = call('LRANGE', key, '0', '0')[1]
  call('LTRIM', key, '1', '-1')
  return item
end

-- Converts {name, value, ...} to a table.
function Util.to_map(flat)
  local map = {}
  for index = 1, #flat, 2 do
    map[flat[index]] = flat[index + 1]
  end
  return map
end

-- Returns the lowest score of a sorted set, or 0 if it is empty.
function Util.get_min_score(key)
  return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or 0
end

-- Returns the earlier of two times, where 0 means never.
function Util.get_earlier_time(first, second)
  if first == 0 or second == 0 then return first + second end
  return min(first, second)
end

return Util
