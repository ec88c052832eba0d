-- flags: allow-oom
-- Reads next_expiry, and replaces it with the result of a scan over the partition's messages.
-- Arguments:
--   1 published_count  as a call before the scan returned it, or -1 to only read
--   2 next_expiry      the earliest that the scan found, or 0
-- Results:
--   1 the partition's next_expiry
--   2 its published_count
local Partition = require('partition')
local Request = require('request')
local Util = require('util')

-- When the scan can have missed messages, the next one is due this much later.
local RESCAN_DELAY = 1000

return Partition.define_function(function(partition, request)
  local published_count = Request.read_number(request)
  local next_expiry = Request.read_number(request)
  local state = partition.state
  if published_count >= 0 then
    if published_count ~= state.published_count or state.delayed_count > 0 then
      next_expiry = Util.get_earlier_time(next_expiry, partition.now + RESCAN_DELAY)
    end
    state.next_expiry = next_expiry
    partition.is_changed = true
  end
  return state.next_expiry, state.published_count
end)
