-- flags: allow-oom-variant
-- Leases messages to consumers: due retries and released messages first, then the log.
-- Arguments:
--   1 FetchHeader
--   then for each consumer a FetchRequest, its id, its broker's id ('' for a Pull) and its name
-- Results:
--   1 the group's generation
--   2 has_more, 3 needs_idle_consumer, 4 highest_priority  (leasing.lua)
--   5 with reports_gap, the messages dropped since the last report
--   6 when the next lease expires, 7 the next retry is due, 8 the next delayed message is due; or 0
--   9 whether the group's failed messages use too much memory to read on while Redis is full
--  10 the last id of the normal priority's log
--  11 the leases (leasing.lua)
--  12 for each consumer its counts (consumers.lua), or an empty list if it got nothing
local Consumers = require('consumers')
local Delayed = require('delayed')
local Group = require('group')
local GroupTransaction = require('group_transaction')
local Leasing = require('leasing')
local Partition = require('partition')
local Request = require('request')
local Structs = require('structs')
local Util = require('util')

local read_text, to_integer = Request.read_text, Util.to_integer

local function read_requests(request)
  local requests = {}
  while Request.has_more_args(request) do
    local consumer_request = Structs.decode_fetch_request(read_text(request))
    consumer_request.id = read_text(request)
    consumer_request.broker_id = read_text(request)
    consumer_request.name = read_text(request)
    consumer_request.index = #requests
    consumer_request.leased_count = 0
    requests[#requests + 1] = consumer_request
  end
  return requests
end

return GroupTransaction.define_function(function(group, request)
  local partition, state = group.partition, group.state
  local header = Structs.decode_fetch_header(read_text(request))
  local requests = read_requests(request)
  local result = Leasing.lease_messages(group, header, requests)

  local dropped_count = header.reports_gap and state.unnotified_drop_count or 0
  if dropped_count > 0 then
    state.unnotified_drop_count = 0
    group.is_changed = true
  end
  local counts = {}
  for index, consumer_request in ipairs(requests) do
    local consumer = consumer_request.consumer
    counts[index] = consumer and Consumers.get_counts(consumer.record) or {}
  end
  GroupTransaction.flush(group)
  return state.generation,
    to_integer(result.has_more),
    to_integer(result.needs_idle_consumer),
    result.highest_priority,
    dropped_count,
    Group.get_next_lease_expiry(group),
    state.retrying_count > 0 and Util.get_min_score(group.keys.retries) or 0,
    Delayed.get_next_due_time(partition),
    to_integer(Leasing.is_memory_bound(group)),
    partition.state.logs[Partition.NORMAL_PRIORITY].last_id,
    result.leases,
    counts
end)
