-- flags: no-writes
-- Lists a page of dead letters, oldest first.
-- Arguments:
--   1 min_serial
--   2 max_count
-- Results:
--   1 a list whose items are one of
--       {'letter', serial, attempts, reason, body}
--       {'batch', serial of index 0, priority, first entry id, whether that entry is unchanged,
--        content (Log.get_content), {index from 0, attempts, reason, ...}}
--   2 min_serial for the next page
local DeadBatches = require('dead_batches')
local DeadLetters = require('dead_letters')
local FailureTable = require('failure_table')
local GroupTransaction = require('group_transaction')
local Log = require('log')
local Request = require('request')
local Util = require('util')

local MAX_BYTES = 1048576

-- Returns the item, its cost in bytes, its number of messages and its last serial.
local function describe_dead_batch(group, name, min_serial)
  local dead_batch = DeadBatches.load(group, name)
  local priority, first_id = DeadBatches.get_priority(dead_batch), dead_batch.source_id
  local content, salt, cost =
    Log.get_content(group.partition, priority, first_id, dead_batch.entry_ids, dead_batch.salt)
  local failures = {}
  for _, index in ipairs(DeadBatches.list_indexes(dead_batch)) do
    if dead_batch.serial + index - 1 >= min_serial then
      local attempts, _, _, _, reason = FailureTable.get(dead_batch, index)
      Util.append(failures, index - 1, attempts)
      Util.append(failures, reason)
    end
  end
  local is_same_salt = Util.to_integer(salt == dead_batch.salt)
  local item = { 'batch', dead_batch.serial, priority, first_id, is_same_salt, content, failures }
  return item, cost, #failures / 3, dead_batch.serial + #dead_batch.failure_slots - 1
end

local function describe_letter(group, message_id)
  local letter, cost = DeadLetters.load(group, message_id)
  return { 'letter', letter.serial, letter.attempts, letter.reason, letter.body },
    cost,
    1,
    letter.serial
end

return GroupTransaction.define_function(function(group, request)
  local from = Request.read_text(request)
  local max_count = Request.read_number(request)
  local min_serial = tonumber(from)
  local items, bytes, count = {}, 0, 0
  local names =
    redis.call('ZRANGE', group.keys.dead_times, from, '+inf', 'BYSCORE', 'LIMIT', '0', max_count)
  for index, name in ipairs(names) do
    if bytes >= MAX_BYTES or count >= max_count then break end
    local describe = DeadBatches.is_name(name) and describe_dead_batch or describe_letter
    local item, cost, item_count, last_serial = describe(group, name, min_serial)
    items[index] = item
    bytes = bytes + cost
    count = count + item_count
    min_serial = last_serial + 1
  end
  return items, min_serial
end)
