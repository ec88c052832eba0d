-- flags: allow-oom
-- Removes a bounded part of the entries and idempotency records that the limits do not keep.
-- Arguments:
--   1 Limits
-- Results:
--   1 when there will be more to remove, or 0
--   2 when the next delayed message is due, or 0
local Capacity = require('capacity')
local Dedup = require('dedup')
local Delayed = require('delayed')
local Log = require('log')
local Partition = require('partition')
local Request = require('request')
local Structs = require('structs')
local Util = require('util')

local function has_dedup_records(state)
  return state.dedup_bytes + state.old_dedup_bytes > 0
end

return Partition.define_function(function(partition, request)
  local limits, state = Structs.decode_limits(Request.read_text(request)), partition.state
  Log.sync_all(partition)
  local has_more, next_time = Capacity.trim(partition, limits, 0, 0)
  if has_dedup_records(state) then Dedup.rotate(partition, limits.dedup_window) end
  if has_dedup_records(state) then
    next_time = Util.get_earlier_time(next_time, state.dedup_rotated_at + limits.dedup_window)
  end
  return has_more and partition.now or next_time, Delayed.get_next_due_time(partition)
end)
