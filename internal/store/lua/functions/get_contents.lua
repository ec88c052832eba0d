-- flags: no-writes
-- Reads the log entries of pending batches, until a byte limit is reached.
-- Arguments:
--   the names of the batches
-- Results:
--   1 for each batch that was read: its salt, its first entry's id, and its content as
--     Log.get_content returns it
local Batch = require('batch')
local GroupTransaction = require('group_transaction')
local Log = require('log')
local Pending = require('pending')
local Request = require('request')
local Util = require('util')

local MAX_BYTES = 524288

return GroupTransaction.define_function(function(group, request)
  local results, budget = {}, MAX_BYTES
  while Request.has_more_args(request) and budget > 0 do
    local name = Request.read_text(request)
    -- The entry of a batch that has just been settled can still be in the log.
    local batch = Pending.load(group, name) or { name = name, entry_ids = '' }
    local priority, first_id = Batch.get_priority(name), Batch.get_source_id(batch)
    local content, salt, cost =
      Log.get_content(group.partition, priority, first_id, batch.entry_ids, batch.salt)
    Util.append(results, salt, first_id)
    Util.append(results, content)
    budget = budget - cost
  end
  return results
end)
