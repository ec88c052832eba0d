-- flags: no-writes
-- Reads the oldest items of a source list without removing them.
-- Arguments:
--   1 key
--   2 oldest_is_left
--   3 max_count
-- Results:
--   1 the items, oldest first
local Log = require('log')
local Partition = require('partition')
local Request = require('request')

local MAX_BYTES = 262144
-- Item sizes are unknown before the read.
local MAX_READ_COUNT = 16

return Partition.define_function(function(_, request)
  local key = Request.read_text(request)
  local oldest_is_left = Request.read_boolean(request)
  local max_count = Request.read_number(request)
  local items, count, budget = {}, 1, MAX_BYTES
  while #items < max_count and budget > 0 do
    count = math.min(count, max_count - #items)
    local first = oldest_is_left and #items or -#items - count
    local page = redis.call('LRANGE', key, first, first + count - 1)
    local bytes = 0
    for index = 1, #page do
      local item = page[oldest_is_left and index or #page + 1 - index]
      items[#items + 1] = item
      bytes = bytes + #item
    end
    if #page < count then break end
    budget = budget - bytes
    count = Log.get_next_read_count(count, bytes, budget, MAX_READ_COUNT)
  end
  return items
end)
