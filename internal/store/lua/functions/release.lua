-- flags: allow-oom
-- Makes current deliveries and retrying messages ready, without spending an attempt.
-- Arguments:
--   1 is_by_consumer  the subscriber had received them
--   then TokenRanges
-- Results:
--   1 the parts that were current (token_ranges.lua)
local GroupTransaction = require('group_transaction')
local Pending = require('pending')
local Request = require('request')
local Settle = require('settle')
local TokenRanges = require('token_ranges')

return GroupTransaction.define_function(function(group, request)
  local cause = Request.read_boolean(request) and Settle.RELEASED_BY_CONSUMER or Settle.BY_BROKER

  local function release(batch, first, last, state, lease)
    if lease then
      Settle.release_lease(group, batch, first, last, lease, cause)
      return not lease.key_lock_only
    end
    Settle.remove_unleased(group, first, last, state)
    Pending.make_ready(group, batch, first, last)
    return true
  end

  local results = {}
  for index, range in ipairs(TokenRanges.read(group, request, 0)) do
    TokenRanges.handle_current(group, range, index, results, release)
  end
  return results
end)
