-- flags: allow-oom
-- Deletes a bounded number of delayed messages that are not yet due, and frees their idempotency
-- keys.
-- Arguments:
--   1 min_serial  where to continue within the first key
--   2 id_count
--   then id_count ids, each as priority, due time and serial
--   then key digests
-- Results:
--   1 the cancelled messages, each as priority, due time and serial
--   2 how many ids were handled
--   3 how many keys were handled completely
--   4 min_serial for the next call
local Dedup = require('dedup')
local Delayed = require('delayed')
local Partition = require('partition')
local Request = require('request')
local Util = require('util')

-- A message costs 1, and 1 more for each BYTES_PER_COST.
local BUDGET, BYTES_PER_COST = 500, 8192

local function add_message(cancellation, message)
  cancellation.budget = cancellation.budget - 1 - math.floor(message.bytes / BYTES_PER_COST)
  if message.due < cancellation.now or cancellation.is_added[message.name] then return end
  cancellation.is_added[message.name] = true
  Util.append(cancellation.messages, message)
end

-- Adds the messages of a key from min_serial on. Returns nil if that is all of them, or else the
-- serial to continue from.
local function add_key(partition, cancellation, key_digest, min_serial)
  local max_count = cancellation.budget
  local names = Delayed.list_by_key(partition, key_digest, min_serial, max_count)
  for _, name in ipairs(names) do
    if cancellation.budget <= 0 then return min_serial end
    local message = Delayed.load(partition, name)
    add_message(cancellation, message)
    min_serial = message.serial + 1
  end
  cancellation.budget = cancellation.budget - 1
  return #names == max_count and min_serial or nil
end

return Partition.define_function(function(partition, request)
  local min_serial = Request.read_number(request)
  local id_count = Request.read_number(request)
  local cancellation = { now = partition.now, budget = BUDGET, messages = {}, is_added = {} }

  local handled_id_count, handled_key_count = 0, 0
  while handled_id_count < id_count and cancellation.budget > 0 do
    local priority = Request.read_number(request)
    local due = Request.read_number(request)
    local message = Delayed.find(partition, priority, due, Request.read_number(request))
    if message then add_message(cancellation, message) end
    handled_id_count = handled_id_count + 1
  end
  while Request.has_more_args(request) and cancellation.budget > 0 do
    local next_serial = add_key(partition, cancellation, Request.read_text(request), min_serial)
    min_serial = next_serial or 0
    if next_serial then break end
    handled_key_count = handled_key_count + 1
  end

  local ids = {}
  for _, message in ipairs(cancellation.messages) do
    if message.dedup_name then
      Dedup.delete_record(partition, message.dedup_name, message.published_at)
    end
    Util.append(ids, message.priority, message.due)
    Util.append(ids, message.serial)
  end
  Delayed.remove(partition, cancellation.messages)
  return ids, handled_id_count, handled_key_count, min_serial
end)
