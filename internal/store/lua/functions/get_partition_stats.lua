-- flags: allow-oom
-- Returns a partition's counts. It writes only to record what other Redis clients have changed.
-- Arguments: none.
-- Results:
--   1 stored messages
--   2 stored bytes
--   3 delayed messages
--   4 published messages
--   5 dropped messages
--   6 when the next delayed message is due, or 0
local Delayed = require('delayed')
local Log = require('log')
local Partition = require('partition')

return Partition.define_function(function(partition)
  Log.sync_all(partition)
  local state = partition.state
  return Partition.get_stored_count(partition),
    Partition.get_stored_bytes(partition),
    state.delayed_count,
    state.published_count,
    state.dropped_count,
    Delayed.get_next_due_time(partition)
end)
