-- flags: allow-oom
-- Sets new deadlines for current deliveries.
-- Arguments:
--   1 duration  from now, or 0 for the consumer's ack timeout
--   then TokenRanges
-- Results:
--   1 the parts that were current (token_ranges.lua)
local Batch = require('batch')
local Consumers = require('consumers')
local Group = require('group')
local GroupTransaction = require('group_transaction')
local Pending = require('pending')
local Request = require('request')
local TokenRanges = require('token_ranges')
local Util = require('util')

return GroupTransaction.define_function(function(group, request)
  local duration, now = Request.read_number(request), request.now

  local function extend(batch, first, last, _, lease)
    if not lease then return false end
    local consumer_id = lease.consumer_id
    local deadline = now + duration
    if duration == 0 then deadline = now + Consumers.find(group, consumer_id).record.ack_timeout end
    Pending.mark_changed(group, batch)
    -- The lease starts after now, so that no earlier checkpoint extends it.
    local state =
      Batch.add_lease(batch, consumer_id, lease.serial, now + 1, deadline, lease.key_lock_only)
    Pending.set_states(group, batch, first, last, state)
    local score, member = Util.format_integer(deadline), consumer_id .. batch.name
    if redis.call('ZADD', group.keys.leases, 'LT', 'CH', score, member) == 1 then
      Group.emit_ready(group)
    end
    return true
  end

  local results = {}
  for index, range in ipairs(TokenRanges.read(group, request, 0)) do
    TokenRanges.handle_current(group, range, index, results, extend)
  end
  return results
end)
