-- A token range names consecutive messages of one lease. See TokenRange in structs.txt.
local Batch = require('batch')
local Pending = require('pending')
local Structs = require('structs')
local Util = require('util')

local TokenRanges = {}

-- Reads the remaining arguments as token ranges, each followed by extra_count more, and loads their
-- batches. Adds arg_index, the index of the range's own argument.
function TokenRanges.read(group, request, extra_count)
  local args, ranges, names = request.args, {}, {}
  local count = 0
  for arg_index = request.arg_index + 1, #args, 1 + extra_count do
    local range = Structs.decode_token_range(args[arg_index])
    range.arg_index = arg_index
    count = count + 1
    ranges[count] = range
    names[count] = range.batch_name
  end
  request.arg_index = #args
  Pending.load_all(group, names)
  return ranges
end

-- Returns a loaded batch, or nil unless it has this nonce. The nonce changes each time an entry is
-- read, so a token from before a seek, a flush or a failover matches nothing.
function TokenRanges.get_batch(group, name, nonce)
  local batch = group.batches[name]
  return batch and batch.nonce == nonce and batch or nil
end

-- A current token has the serial of its message's lease. The token that is listed for a retrying
-- message has the serial 0, and is current until the next delivery.
local function is_current(range, batch, index, state, lease)
  if lease then return lease.serial == range.serial end
  if range.serial ~= 0 or (state ~= Batch.RETRYING and state ~= Batch.READY) then return false end
  return Batch.get_history(batch, index) == range.attempt
end

-- Calls handle(batch, first, last, state, lease) for the current parts of a range; lease is nil for
-- a retrying message. Appends range_index from 0, the offset in the range and the count to results
-- for each part for which handle returns true.
function TokenRanges.handle_current(group, range, range_index, results, handle)
  local batch = TokenRanges.get_batch(group, range.batch_name, range.nonce)
  if not batch then return end
  local first = range.first
  local last, state, lease = Batch.get_state_range(batch, first, range.last)
  while last do
    if
      is_current(range, batch, first, state, lease) and handle(batch, first, last, state, lease)
    then
      Util.append(results, range_index - 1, first - range.first)
      Util.append(results, last - first + 1)
    end
    first = last + 1
    last, state, lease = Batch.get_state_range(batch, first, range.last)
  end
end

return TokenRanges
