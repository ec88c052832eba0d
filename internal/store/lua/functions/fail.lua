-- flags: allow-oom-variant
-- Turns current deliveries and retrying messages into retries or dead letters, until a byte limit
-- is reached. A message in the log that comes with a body is copied, so that it does not stop
-- trimming. Without one it stays in the log (failure_table.lua).
-- Arguments:
--   1 is_lease_expiry  the leases have expired; otherwise the subscriber failed the messages
--   then for each message a TokenRange, a FailureHeader, its id, its body or '', and the reason
-- Results:
--   1 the parts that were current (token_ranges.lua)
--   2 the number of messages that were handled
--   3 the partition's stored bytes
local Batch = require('batch')
local Consumers = require('consumers')
local DeadBatches = require('dead_batches')
local DeadLetters = require('dead_letters')
local GroupTransaction = require('group_transaction')
local Partition = require('partition')
local Request = require('request')
local Retries = require('retries')
local Settle = require('settle')
local Structs = require('structs')
local TokenRanges = require('token_ranges')

local call = redis.call

-- The limit on the bodies of existing copies, which the caller cannot count.
local MAX_MOVED_BYTES = 2097152

local function read_failure(args, arg_index)
  local failure = Structs.decode_failure_header(args[arg_index + 1])
  failure.message_id = args[arg_index + 2]
  failure.body = args[arg_index + 3]
  failure.reason = args[arg_index + 4]
  return failure
end

-- Returns the bytes of an existing copy that it moved.
local function add_dead_letter(group, batch, index, failure)
  local message_id, body, moved_bytes = failure.message_id, failure.body, 0
  if Batch.is_copy(batch) then
    message_id = batch.message_id
    -- The copy has no body if WHEN_FULL_DROP_OLDEST dropped it.
    body = call('HGET', group.keys.copy_bodies, batch.name)
    moved_bytes = batch.salt
  end
  if body == '' then
    DeadBatches.add(group, batch, index, failure.attempts, failure.reason)
  elseif body then
    DeadLetters.add(group, message_id, {
      attempts = failure.attempts,
      priority = Batch.get_priority(batch.name),
      key_hash = Batch.get_key_hash(batch, index) or '',
      reason = failure.reason,
      body = body,
    })
  end
  Settle.mark_done(group, batch, index, index)
  return moved_bytes
end

return GroupTransaction.define_function(function(group, request)
  local is_lease_expiry = Request.read_boolean(request)
  local cause = is_lease_expiry and Settle.BY_BROKER or Settle.PROCESSED_BY_CONSUMER
  local failure
  local moved_bytes = 0

  local function fail(batch, index, _, state, lease)
    if not lease then
      Settle.remove_unleased(group, index, index, state)
      -- The new due time can be later than the old.
      if Batch.is_copy(batch) then call('ZREM', group.keys.retries, batch.name) end
    elseif is_lease_expiry and Consumers.get_lease_expiry(group, lease, index) > request.now then
      return false
    else
      Settle.remove_lease(group, batch, index, index, lease, cause)
      if lease.key_lock_only then
        Settle.mark_done(group, batch, index, index)
        return false
      end
      if not failure.is_dead then group.state.retried_count = group.state.retried_count + 1 end
    end
    if is_lease_expiry then group.state.candidate_credit = 0 end
    if failure.is_dead then
      moved_bytes = moved_bytes + add_dead_letter(group, batch, index, failure)
    else
      Retries.schedule(group, batch, index, failure, is_lease_expiry)
    end
    return true
  end

  local results, handled_count = {}, 0
  for index, range in ipairs(TokenRanges.read(group, request, 4)) do
    if moved_bytes >= MAX_MOVED_BYTES then break end
    failure = read_failure(request.args, range.arg_index)
    TokenRanges.handle_current(group, range, index, results, fail)
    handled_count = index
  end
  GroupTransaction.flush(group)
  return results, handled_count, Partition.get_stored_bytes(group.partition)
end)
