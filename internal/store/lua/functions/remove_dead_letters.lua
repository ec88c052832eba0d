-- flags: allow-oom-variant
-- Redrives or deletes a bounded number of dead letters.
-- Arguments:
--   1 action      'delete', 'redrive', or 'defer' to redrive through redrive_queue (redrive.lua)
--   2 nonce
--   3 is_ordered
--   4 max_serial  without ids, the latest to remove; 0 for the group's current serial
--   then message ids, or none for the oldest dead letters
-- Results:
--   1 the number of removed dead letters
--   2 the number of ids that were handled
--   3 max_serial for the next call
local DeadBatches = require('dead_batches')
local DeadLetters = require('dead_letters')
local GroupTransaction = require('group_transaction')
local Log = require('log')
local MessageID = require('message_id')
local Redrive = require('redrive')
local Request = require('request')
local Util = require('util')

local MAX_COUNT = 250
-- One call's work in bytes read, with a fixed cost for a message in a dead batch and for a search.
-- Lua holds each body several times, and Redis 8 counts that memory towards maxmemory.
local BUDGET, MESSAGE_COST, SEARCH_COST = 262144, 64, 2048

-- Adds a step for a dead letter to removal. Returns whether the message has one.
local function add_letter(group, removal, message_id)
  if removal.is_added[message_id] then return true end
  local letter, cost = DeadLetters.load(group, message_id)
  if not letter then return false end
  removal.is_added[message_id] = true
  Util.append(removal.steps, { message_id = message_id, letter = letter })
  Util.append(removal.letter_ids, message_id)
  removal.letter_bytes = removal.letter_bytes + cost
  removal.budget = removal.budget - cost
  removal.count = removal.count + 1
  return true
end

-- Removes messages from a dead batch. Consecutive ones of the same batch share a step.
local function add_dead_batch(group, removal, dead_batch, indexes)
  DeadBatches.remove(group, dead_batch, indexes)
  local last_step = removal.steps[#removal.steps]
  if last_step and last_step.dead_batch == dead_batch then
    Util.append(last_step.indexes, indexes[1])
  else
    Util.append(removal.steps, { dead_batch = dead_batch, indexes = indexes })
  end
  removal.budget = removal.budget - MESSAGE_COST * #indexes
  removal.count = removal.count + #indexes
end

local function add_by_id(group, removal, message_id)
  if DeadBatches.is_name(message_id) or add_letter(group, removal, message_id) then return end
  if group.state.dead_reference_bytes == 0 then return end
  removal.budget = removal.budget - SEARCH_COST
  local priority, entry_id, index = MessageID.find_position(group.partition, message_id)
  if not priority then return end
  local dead_batch, dead_index = DeadBatches.find(group, priority, entry_id, index)
  if dead_batch then add_dead_batch(group, removal, dead_batch, { dead_index }) end
end

local function add_by_name(group, removal, name)
  if DeadBatches.is_name(name) then
    local dead_batch = DeadBatches.load(group, name)
    add_dead_batch(group, removal, dead_batch, DeadBatches.list_indexes(dead_batch))
  else
    add_letter(group, removal, name)
  end
end

local function redrive(group, steps, options)
  Log.sync_all(group.partition)
  for _, step in ipairs(steps) do
    if step.letter then
      Redrive.redrive_letter(group, step.message_id, step.letter, options)
    else
      Redrive.redrive_dead_batch(group, step.dead_batch, step.indexes, options)
    end
  end
end

return GroupTransaction.define_function(function(group, request)
  local action = Request.read_text(request)
  local options = { is_deferred = action == 'defer' or group.state.queued_redrive_count > 0 }
  options.nonce = Request.read_number(request)
  options.is_ordered = Request.read_boolean(request)
  local max_serial = Request.read_number(request)
  if max_serial == 0 then max_serial = group.state.serial end

  local add, names = add_by_id, Request.read_list(request)
  if #names == 0 then
    local key, to = group.keys.dead_times, Util.format_integer(max_serial)
    add = add_by_name
    names = redis.call('ZRANGE', key, '-inf', to, 'BYSCORE', 'LIMIT', '0', MAX_COUNT)
  end
  local removal =
    { budget = BUDGET, count = 0, steps = {}, is_added = {}, letter_ids = {}, letter_bytes = 0 }
  local handled_count = 0
  while handled_count < #names and removal.budget > 0 do
    handled_count = handled_count + 1
    add(group, removal, names[handled_count])
  end
  DeadLetters.delete(group, removal.letter_ids, removal.letter_bytes)
  if action ~= 'delete' then redrive(group, removal.steps, options) end
  return removal.count, handled_count, max_serial
end)
