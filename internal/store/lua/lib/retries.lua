-- Schedules the retries of failed messages, and makes them ready when they are due.
-- The sorted set `retries` has each batch with a RETRYING message, by its earliest retry time.
local Batch = require('batch')
local FailureTable = require('failure_table')
local Group = require('group')
local Partition = require('partition')
local Pending = require('pending')
local Util = require('util')
local WriteBuffer = require('write_buffer')

local call = redis.call

local MAX_PROMOTED_BATCHES = 250
local MAX_PROMOTED_MESSAGES = 2500
local MAX_EXPIRY_COUNT = 255
-- A retry that stays in the log may be late by this part of its delay, to share a failure record.
local DUE_TOLERANCE_RATIO = 0.25

local Retries = {}

local function copy_out_of_log(group, batch, index, failure)
  local copy = Pending.create(
    group,
    Batch.get_position(batch, index),
    batch.nonce,
    failure.message_bytes,
    batch.rank,
    Batch.DONE
  )
  copy.key_hashes = Batch.get_key_hash(batch, index) or ''
  copy.entry_ids = Batch.get_entry_id(batch, index)
  Pending.make_copy(group, copy, failure.message_id, failure.body)
  Pending.set_states(group, batch, index, index, Batch.DONE)
  return copy
end

-- Schedules the retry of a message that is neither leased nor counted in any state. failure is a
-- FailureHeader with reason, message_id and body. A message in the log is copied if it has a body.
function Retries.schedule(group, batch, index, failure, is_lease_expiry)
  local _, expiry_count = Batch.get_history(batch, index)
  local is_copy = Batch.is_copy(batch)
  if is_lease_expiry then expiry_count = math.min(expiry_count + 1, MAX_EXPIRY_COUNT) end
  local due = failure.delay > 0 and group.partition.now + 1 + failure.delay or 0
  if not is_copy and failure.body ~= '' then
    batch = copy_out_of_log(group, batch, index, failure)
    index = 1
    is_copy = true
  end

  Pending.mark_changed(group, batch)
  if is_copy then
    batch.attempts = failure.attempts
    batch.expiry_count = expiry_count
    batch.is_poison_candidate = failure.isolation_level ~= Batch.NOT_CANDIDATE
    local needs_isolation = failure.isolation_level == Batch.ISOLATED
    if needs_isolation or batch.needs_isolation then batch.needs_isolation = needs_isolation end
    batch.reason = failure.reason
  else
    Partition.enable_references(group.partition)
    FailureTable.set(batch, #batch.states, index, {
      attempts = failure.attempts,
      expiry_count = expiry_count,
      isolation_level = failure.isolation_level,
      due = due,
      due_tolerance = failure.delay * DUE_TOLERANCE_RATIO,
      reason = failure.reason,
    })
    due = select(4, FailureTable.get(batch, index))
  end

  if due == 0 then
    Pending.make_ready(group, batch, index, index)
    return
  end
  Pending.set_states(group, batch, index, index, Batch.RETRYING)
  WriteBuffer.add(group, WriteBuffer.ADD_RETRY, Util.format_integer(due), batch.name)
  group.state.retrying_count = group.state.retrying_count + 1
  Group.emit_ready(group)
end

-- Returns when a RETRYING message is due.
function Retries.get_due_time(group, batch, index)
  if Batch.is_copy(batch) then return tonumber(call('ZSCORE', group.keys.retries, batch.name)) end
  return (select(4, FailureTable.get(batch, index)))
end

-- Makes the due messages of a batch ready, and returns their number.
local function promote_batch(group, batch)
  if Batch.is_copy(batch) then
    Pending.set_states(group, batch, 1, 1, Batch.READY)
    return 1
  end
  local count, next_due = 0, 0
  for index = 1, #batch.states do
    if Batch.get_state(batch, index) == Batch.RETRYING then
      local due = Retries.get_due_time(group, batch, index)
      if due <= group.partition.now then
        Pending.set_states(group, batch, index, index, Batch.READY)
        count = count + 1
      else
        next_due = Util.get_earlier_time(next_due, due)
      end
    end
  end
  if next_due > 0 then
    call('ZADD', group.keys.retries, Util.format_integer(next_due), batch.name)
  end
  return count
end

-- Makes a bounded number of due retries ready, saves them, and returns the number of batches.
function Retries.promote(group)
  local key, now = group.keys.retries, Util.format_integer(group.partition.now)
  local names = call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', '0', MAX_PROMOTED_BATCHES)
  Pending.load_all(group, names)
  local promoted_count, visited_count = 0, 0
  for _, name in ipairs(names) do
    if visited_count >= MAX_PROMOTED_MESSAGES then break end
    local batch = group.batches[name]
    if batch and string.find(batch.states, Batch.RETRYING, 1, true) then
      promoted_count = promoted_count + promote_batch(group, batch)
      visited_count = visited_count + #batch.states
    else
      -- One call both scheduled and completed this retry.
      call('ZREM', key, name)
    end
  end
  group.state.retrying_count = group.state.retrying_count - promoted_count
  group.state.ready_count = group.state.ready_count + promoted_count
  Pending.save(group)
  return #names
end

return Retries
