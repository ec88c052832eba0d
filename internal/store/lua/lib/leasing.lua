-- Leases a group's ready messages to consumers: poison candidates first, then the three priorities
-- in the ratio 16 : 4 : 1.
local Batch = require('batch')
local Consumers = require('consumers')
local EntryID = require('entry_id')
local Group = require('group')
local Log = require('log')
local Partition = require('partition')
local Pending = require('pending')
local ReadyQueues = require('ready_queues')
local RecentPacks = require('recent_packs')
local Redrive = require('redrive')
local Retries = require('retries')
local Seek = require('seek')
local Structs = require('structs')
local Util = require('util')
local WriteBuffer = require('write_buffer')

local ceil, floor, max, min = math.ceil, math.floor, math.max, math.min
local get_next_batch = ReadyQueues.get_next_batch
local CANDIDATE_QUEUE, ISOLATED_QUEUE = Pending.CANDIDATE_QUEUE, Pending.ISOLATED_QUEUE

-- Work is counted in microseconds, approximately.
local WORK_BUDGET, LEASE_COST, RETRY_COST = 5000, 4, 8
local BYTE_BUDGET = 4194304
local DELIVERY_OVERHEAD_BYTES = 100
local PRIORITY_WEIGHTS, TOTAL_WEIGHT = { 16, 4, 1 }, 21
-- A request is served in about this many rounds over the priorities.
local ROUNDS_PER_REQUEST = 10
-- Queued redrives are activated while fewer messages than this await a delivery or a retry.
local MAX_ACTIVE_COUNT = 1000

-- What a group's failures may add to a Redis that is past maxmemory. A retrying message also keeps
-- its key locked, which takes about RETRYING_BYTES.
local MAX_FAILURE_BYTES, RETRYING_BYTES = 262144, 256

local Leasing = {}

-- Returns whether the group may read the log only while Redis is below maxmemory.
function Leasing.is_memory_bound(group)
  local state = group.state
  local reference_bytes = state.pending_reference_bytes + state.dead_reference_bytes
  return reference_bytes + state.retrying_count * RETRYING_BYTES > MAX_FAILURE_BYTES
end

-- Sets up to max_count ready messages to state, and returns their number and their spent attempts.
local function set_leased(batch, isolation_level, state, max_count)
  local count
  if not batch.failure_slots then
    local replacement = state == '%' and '%%' or state
    batch.states, count = string.gsub(batch.states, Batch.READY, replacement, max_count)
    return count, batch.attempts
  end
  -- The messages of one lease share their attempt number.
  local lease_attempts = Batch.get_history(batch, (Batch.find_ready(batch, isolation_level)))
  count = 0
  batch.states = string.gsub(batch.states, '()' .. Batch.READY, function(index)
    local attempts, _, level = Batch.get_history(batch, index)
    if count == max_count or attempts ~= lease_attempts or level ~= isolation_level then
      return nil
    end
    count = count + 1
    return state
  end)
  return count, lease_attempts
end

-- Returns what the reply carries for a batch: its content if this fetch has read it and the caller
-- has not cached it, or else 0.
local function take_content(fetch, batch)
  local content = fetch.contents[batch]
  if not content then return 0 end
  fetch.contents[batch] = nil
  if batch.entry_ids == '' and batch.message_bytes * #batch.states >= RecentPacks.MIN_BYTES then
    local time = EntryID.split(Batch.get_source_id(batch))
    if RecentPacks.is_cached(fetch.group.partition, time, batch.salt, fetch.cache_tag) then
      return 0
    end
  end
  return content
end

-- Leases up to max_count messages of a batch to a request's consumer, and returns their number.
local function lease_batch(fetch, queue, batch, request, max_count)
  local group = fetch.group
  local now, state = group.partition.now, group.state
  if not request.consumer then
    request.consumer =
      Consumers.register(group, request.id, request.broker_id, request.name, request.ack_timeout)
  end
  local serial, deadline = Group.allocate_serial(group), now + request.ack_timeout
  local delivery_bytes = batch.message_bytes + DELIVERY_OVERHEAD_BYTES
  Pending.mark_changed(group, batch)
  local lease_state = Batch.add_lease(batch, request.id, serial, now, deadline, false)
  max_count = max(1, min(max_count, floor(request.byte_credit / delivery_bytes)))
  local count, attempts = set_leased(batch, queue.isolation_level, lease_state, max_count)
  request.lease_score = request.lease_score or Util.format_integer(deadline)
  WriteBuffer.add(group, WriteBuffer.ADD_LEASE, request.lease_score, request.id .. batch.name)

  local header = Structs.encode_lease_header(
    request.index,
    batch.nonce,
    batch.salt,
    serial,
    attempts + 1,
    string.byte(lease_state),
    batch.states,
    batch.name
  )
  Util.append(fetch.leases, header, take_content(fetch, batch))
  if Batch.is_copy(batch) then
    fetch.copy_names = Util.append(fetch.copy_names, batch.name)
    fetch.copy_indexes = Util.append(fetch.copy_indexes, #fetch.leases)
    fetch.byte_budget = fetch.byte_budget - batch.message_bytes
  end

  local record = request.consumer.record
  record.leased_count = record.leased_count + count
  record.last_serial = serial
  state.ready_count = state.ready_count - count
  state.in_flight_count = state.in_flight_count + count
  request.leased_count = request.leased_count + count
  request.byte_credit = request.byte_credit - count * delivery_bytes
  fetch.work_budget = fetch.work_budget - LEASE_COST
  return count
end

-- A crash does not show which message caused it, unless the consumer had only one. Leases a poison
-- candidate to an idle consumer, which then gets nothing else.
local function lease_isolated_candidate(fetch, request)
  local queue = fetch.queues[ISOLATED_QUEUE]
  local batch = get_next_batch(fetch, queue, 1, 1)
  if not batch and fetch.group.state.candidate_credit == 0 then
    queue = fetch.queues[CANDIDATE_QUEUE]
    batch = get_next_batch(fetch, queue, 1, 1)
  end
  if not batch then return end
  lease_batch(fetch, queue, batch, request, 1)
  request.consumer.record.is_isolated = true
  request.credit = 0
end

-- Returns the queue that serves the request next, and how many of credit messages it may give.
local function choose_queue(fetch, request, credit)
  local queues, state = fetch.queues, fetch.group.state
  local candidates = queues[CANDIDATE_QUEUE]
  if candidates and not candidates.is_exhausted and state.candidate_credit > 0 then
    local count = min(credit, state.candidate_credit)
    if get_next_batch(fetch, candidates, count, request.byte_credit) then
      return candidates, count
    end
  end
  if not queues[1] and not queues[3] then return queues[Partition.NORMAL_PRIORITY], credit end

  local credits = state.priority_credits
  for _ = 1, 2 do
    local needs_credits = false
    for priority = 1, 3 do
      local queue = queues[priority]
      if queue and not queue.is_exhausted then
        local count = min(credit, credits[priority])
        if count <= 0 then
          needs_credits = true
        elseif get_next_batch(fetch, queue, count, request.byte_credit) then
          return queue, count
        end
      end
    end
    if not needs_credits then break end
    local unit = ceil(credit / (TOTAL_WEIGHT * ROUNDS_PER_REQUEST))
    for priority = 1, 3 do
      credits[priority] = PRIORITY_WEIGHTS[priority] * unit
    end
  end
  return nil
end

-- Leases messages to a request until it has max_count.
local function fill_request(fetch, request, max_count)
  local state = fetch.group.state
  if fetch.queues[ISOLATED_QUEUE] and request.is_idle and request.leased_count == 0 then
    lease_isolated_candidate(fetch, request)
  end
  max_count = min(max_count, request.credit)
  while request.leased_count < max_count and request.byte_credit > 0 and fetch.byte_budget > 0 do
    local queue, count = choose_queue(fetch, request, max_count - request.leased_count)
    local batch = queue and get_next_batch(fetch, queue, count, request.byte_credit)
    if not batch then return end
    count = lease_batch(fetch, queue, batch, request, count)
    if queue.number == CANDIDATE_QUEUE then
      state.candidate_credit = state.candidate_credit - count
    else
      state.priority_credits[queue.number] = max(state.priority_credits[queue.number] - count, 0)
    end
  end
end

local function needs_queued_redrives(fetch)
  local state = fetch.group.state
  local active_count = state.ready_count
  for priority = 1, 3 do
    active_count = active_count + state.pending_redrives[priority]
  end
  active_count = active_count + state.blocked_count
  if not fetch.may_read_log then active_count = active_count + state.retrying_count end
  return active_count < MAX_ACTIVE_COUNT
end

-- Creates the queues, and returns the approximate number of messages in them.
local function create_queues(fetch)
  local group = fetch.group
  local state, queues = group.state, fetch.queues
  local backlog = state.ready_count
  for priority = 1, 3 do
    local log = group.partition.state.logs[priority]
    if log then
      queues[priority] = ReadyQueues.new(group, priority)
      backlog = backlog + max(log.total_count - state.read_offsets[priority], 0)
    end
  end
  if state.ready_count > 0 and (state.copy_count > 0 or state.pending_reference_bytes > 0) then
    queues[CANDIDATE_QUEUE] = ReadyQueues.new(group, CANDIDATE_QUEUE)
    queues[ISOLATED_QUEUE] = ReadyQueues.new(group, ISOLATED_QUEUE)
  end
  return backlog
end

local function describe_remainder(fetch)
  local group, queues = fetch.group, fetch.queues
  local logs = group.partition.state.logs
  local highest_priority = 3
  for priority = 3, 1, -1 do
    local queue = queues[priority]
    if queue and ReadyQueues.may_have_more(fetch, queue) then
      fetch.has_more = true
      if #queue > 0 or logs[priority].total_count > group.state.read_offsets[priority] then
        highest_priority = priority
      end
    end
  end
  if queues[1] or queues[3] then fetch.highest_priority = highest_priority end
  if group.state.queued_redrive_count > 0 and needs_queued_redrives(fetch) then
    fetch.has_more = true
  end
  if not queues[CANDIDATE_QUEUE] then return end

  -- These two reads are small, and their answer must be exact.
  fetch.work_budget = WORK_BUDGET
  fetch.byte_budget = BYTE_BUDGET
  fetch.needs_idle_consumer = ReadyQueues.may_have_more(fetch, queues[ISOLATED_QUEUE])
  if not ReadyQueues.may_have_more(fetch, queues[CANDIDATE_QUEUE]) then return end
  if group.state.candidate_credit > 0 then
    fetch.has_more = true
  else
    fetch.needs_idle_consumer = true
  end
end

-- Serves requests, each a FetchRequest with index, id, broker_id and name. header is a FetchHeader.
-- Returns a table with:
--   leases               for each lease a LeaseHeader, then its content, its copy's body, or 0
--   has_more             more could be leased now
--   needs_idle_consumer  a poison candidate waits for a consumer that has nothing in flight
--   highest_priority     the highest that may have more, or 0 if the partition has only one
function Leasing.lease_messages(group, header, requests)
  local fetch = {
    group = group,
    nonce = header.nonce,
    cache_tag = header.cache_tag,
    max_blocked_count = header.max_blocked_count,
    is_ordered = header.is_ordered,
    may_read_log = header.is_below_maxmemory or not Leasing.is_memory_bound(group),
    work_budget = WORK_BUDGET,
    byte_budget = BYTE_BUDGET,
    queues = { false, false, false, false, false },
    contents = {},
    leases = {},
    has_more = false,
    needs_idle_consumer = false,
    highest_priority = 0,
  }
  Log.sync_all(group.partition)
  if Seek.is_in_progress(group) then
    Seek.continue(group, fetch)
    fetch.has_more = true
    return fetch
  end
  if group.state.retrying_count > 0 then
    fetch.work_budget = fetch.work_budget - RETRY_COST * Retries.promote(group)
  end
  if group.state.queued_redrive_count > 0 and needs_queued_redrives(fetch) then
    Redrive.activate_queued(group, fetch)
  end

  local backlog = create_queues(fetch)
  -- A short backlog is divided evenly before any consumer is filled.
  if #requests > 1 then
    for _, request in ipairs(requests) do
      fill_request(fetch, request, max(1, ceil(backlog / #requests)))
    end
  end
  for _, request in ipairs(requests) do
    fill_request(fetch, request, request.credit)
  end
  describe_remainder(fetch)

  if fetch.copy_names then
    for index, body in ipairs(Util.get_hash_values(group.keys.copy_bodies, fetch.copy_names)) do
      fetch.leases[fetch.copy_indexes[index]] = body or 0
    end
  end
  return fetch
end

return Leasing
