-- flags: no-writes
-- Recomputes a partition's counters and indexes from its batches, and compares them with Redis.
-- Arguments: none.
-- Results: a description of each violated invariant.
local Batch = require('batch')
local Entry = require('entry')
local EntryID = require('entry_id')
local FailureTable = require('failure_table')
local Group = require('group')
local Keys = require('keys')
local Partition = require('partition')
local Pending = require('pending')
local Structs = require('structs')
local Util = require('util')

local call, sub = redis.call, string.sub
local OVERHEAD_BYTES = Group.FAILED_OVERHEAD_BYTES

local violations

local function check(condition, description)
  if not condition then Util.append(violations, description) end
  return condition
end

local function check_equal(label, expected, actual)
  check(
    expected == actual,
    label .. ': expected ' .. tostring(expected) .. ', got ' .. tostring(actual)
  )
end

local function read_hash(key)
  return Util.to_map(call('HGETALL', key))
end

local function read_sorted_set(key)
  local scores = Util.to_map(call('ZRANGE', key, '0', '-1', 'WITHSCORES'))
  for member, score in pairs(scores) do
    scores[member] = tonumber(score)
  end
  return scores
end

local function check_members(label, expected, actual)
  for member in pairs(expected) do
    check(actual[member], label .. ': missing ' .. member)
  end
  for member in pairs(actual) do
    check(expected[member], label .. ': unexpected ' .. member)
  end
end

local function increment(counts, name, amount)
  counts[name] = (counts[name] or 0) + (amount or 1)
end

-- Returns an empty summary: what a group's counters and indexes must be.
local function new_summary()
  local summary = { counters = {} }
  for name in
    string.gmatch(
      'ready_count blocked_count in_flight_count retrying_count dead_count copy_count copy_bytes '
        .. 'dead_bytes pending_reference_bytes dead_reference_bytes queued_redrive_count',
      '%S+'
    )
  do
    summary.counters[name] = 0
  end
  for name in
    string.gmatch(
      'ready retries leases ranges pins copy_order copy_bodies lease_counts keyed redrives',
      '%S+'
    )
  do
    summary[name] = {}
  end
  summary.pending_entries = { {}, {}, {} }
  return summary
end

-- Marks a redriven batch that is not yet in its key queues, and returns its number of messages.
local function add_redrive(group, summary, name)
  local batch = group.batches[name]
  if not check(batch and not summary.redrives[name], 'redrives: unexpected ' .. name) then
    return 0
  end
  summary.redrives[name] = true
  return select(2, string.gsub(batch.states, Batch.BLOCKED, ''))
end

local function summarize_redrives(group, summary)
  for priority = 1, 3 do
    local count = 0
    for _, item in ipairs(call('LRANGE', group.keys[priority], '0', '-1')) do
      count = count + add_redrive(group, summary, string.match(item, '^%S+ (.*)$'))
    end
    check_equal('pending_redrives', count, group.state.pending_redrives[priority])
  end
  local letters, queued = read_hash(group.keys.queued_letters), {}
  for _, item in ipairs(call('LRANGE', group.keys.redrive_queue, '0', '-1')) do
    local count = 1
    if sub(item, 1, 1) == '#' then
      count = add_redrive(group, summary, sub(item, 2))
    else
      queued[item] = true
      increment(summary.counters, 'copy_bytes', #(letters[item] or '') + OVERHEAD_BYTES)
    end
    increment(summary.counters, 'queued_redrive_count', count)
  end
  -- A seek in progress has set some of the queue aside.
  if group.state.seek_target == '' then check_members('queued_letters', queued, letters) end
end

local function summarize_message(summary, batch, index)
  local state, name = Batch.get_state(batch, index), batch.name
  local lease = Batch.get_lease(batch, state)
  if state == Batch.DONE then return end
  if summary.redrives[name] then
    check(state == Batch.BLOCKED, 'redrives: message is not blocked in ' .. name)
    return
  end
  local key_hash = Batch.get_key_hash(batch, index)
  if key_hash then
    summary.keyed[Batch.get_position(batch, index)] = { hash = key_hash, state = state }
  end
  if lease then
    summary.leases[lease.consumer_id .. name] = true
    increment(summary.lease_counts, lease.consumer_id)
    if not lease.key_lock_only then increment(summary.counters, 'in_flight_count') end
  elseif state == Batch.READY then
    increment(summary.counters, 'ready_count')
    local _, _, level = Batch.get_history(batch, index)
    summary.ready[name] = summary.ready[name] or {}
    summary.ready[name][level == 0 and Batch.get_priority(name) or 3 + level] = true
  elseif state == Batch.RETRYING then
    increment(summary.counters, 'retrying_count')
    local due = select(4, FailureTable.get(batch, index)) or math.huge
    summary.retries[name] = math.min(summary.retries[name] or due, due)
  else
    check(key_hash, 'key queues: blocked message without a key in ' .. name)
    increment(summary.counters, 'blocked_count')
  end
end

local function summarize_batch(group, summary, batch)
  local name, priority, counters = batch.name, Batch.get_priority(batch.name), summary.counters
  check(string.find(batch.states, '[^\1]'), 'batches: all messages are done in ' .. name)
  for index = 1, #batch.states do
    summarize_message(summary, batch, index)
  end
  increment(counters, 'pending_reference_bytes', batch.reference_bytes or 0)
  increment(counters, 'copy_bytes', batch.reference_bytes or 0)
  local uses_references = (batch.failure_slots or batch.source_id) ~= nil
  check_equal('has reference_bytes', uses_references, batch.reference_bytes ~= nil)
  check(not uses_references or Partition.uses_references(group.partition), 'format: references')

  if Batch.is_copy(batch) then
    increment(counters, 'copy_count')
    increment(counters, 'copy_bytes', batch.salt)
    -- WHEN_FULL_DROP_OLDEST leaves a blocked copy without a body, and with no cost.
    if batch.salt > 0 then
      summary.copy_order[Pending.get_copy_order(batch)] = true
      summary.copy_bodies[name] = batch.salt - OVERHEAD_BYTES
    end
    return
  end
  local entry_order = EntryID.to_sort_key(priority, Batch.get_source_id(batch)) .. name
  if batch.source_id then
    summary.pins[entry_order] = true
  elseif Batch.is_range(batch) then
    summary.ranges[entry_order] = true
    for index = 1, #batch.states do
      local is_pending = Batch.get_state(batch, index) ~= Batch.DONE
      summary.pending_entries[priority][Batch.get_entry_id(batch, index)] = is_pending or nil
    end
  else
    summary.pending_entries[priority][sub(name, 2)] = true
  end
end

local function check_schedules(group, summary)
  local ready, retries = read_sorted_set(group.keys.ready), read_sorted_set(group.keys.retries)
  check_members('ready', summary.ready, ready)
  for name, queues in pairs(summary.ready) do
    local queue = ready[name] and math.floor(ready[name] / Pending.QUEUE_SCORE_RANGE)
    local priority = Batch.get_priority(name)
    local is_valid = not queue or (queues[queue] and (queue == priority or not queues[priority]))
    check(is_valid, 'ready: wrong queue for ' .. name)
  end
  check_members('retries', summary.retries, retries)
  for name, due in pairs(summary.retries) do
    check((retries[name] or 0) <= due, 'retries: score is after the due time of ' .. name)
  end
end

local function check_consumers(group, summary)
  check_members('leases', summary.leases, read_sorted_set(group.keys.leases))
  local consumers = read_hash(group.keys.consumers)
  for id in pairs(summary.lease_counts) do
    check(consumers[id], 'consumers: missing ' .. id)
  end
  for id, encoded in pairs(consumers) do
    local record, count = Structs.decode_consumer(encoded), summary.lease_counts[id] or 0
    check_equal('consumers: leases of ' .. id, count, record.leased_count - record.settled_count)
    check(count > 0 or record.state == 'open', 'consumers: closed without leases: ' .. id)
  end
end

local function check_key_queues(group, summary)
  local links, tails = read_hash(group.keys.key_links), read_hash(group.keys.key_tails)
  local heads, visited, linked = {}, {}, {}
  for head, message in pairs(summary.keyed) do
    if message.state ~= Batch.BLOCKED then
      check(not heads[message.hash], 'key queues: second head ' .. head)
      heads[message.hash] = head
      local position = head
      visited[position] = true
      while links[position] and not linked[position] do
        linked[position] = true
        position = links[position]
        visited[position] = true
        local successor = summary.keyed[position] or {}
        local is_valid = successor.hash == message.hash and successor.state == Batch.BLOCKED
        check(is_valid, 'key_links: wrong successor ' .. position)
      end
      check_equal('key_tails', position, tails[message.hash])
    end
  end
  check_members('key queues', summary.keyed, visited)
  check_members('key_links', linked, links)
  check_members('key_tails', heads, tails)
end

local function check_copies(group, summary)
  check_members('copy_order', summary.copy_order, read_sorted_set(group.keys.copy_order))
  local bodies = read_hash(group.keys.copy_bodies)
  check_members('copy_bodies', summary.copy_bodies, bodies)
  for name, body in pairs(bodies) do
    check_equal('copy_bodies: bytes of ' .. name, summary.copy_bodies[name], #body)
  end
  -- After a seek a message can have two copies, so a copy need not be in this index.
  for id, name in pairs(read_hash(group.keys.copy_ids)) do
    check_equal('copy_ids', id, group.batches[name] and group.batches[name].message_id)
  end
end

local function check_dead_letters(group, summary)
  local letters, times = read_hash(group.keys.dead_letters), read_sorted_set(group.keys.dead_times)
  local counters, pins = summary.counters, {}
  check_members('dead_times', letters, times)
  for name, encoded in pairs(letters) do
    increment(counters, 'dead_bytes', #encoded + OVERHEAD_BYTES)
    local count = 1
    local last_serial
    if sub(name, 1, 1) == '#' then
      local dead_batch = Structs.decode_dead_batch(encoded)
      count = select(2, string.gsub(dead_batch.failure_slots, '[^%z]', ''))
      last_serial = dead_batch.serial + #dead_batch.failure_slots - 1
      pins[sub(name, 2)] = true
      increment(counters, 'dead_reference_bytes', #encoded + OVERHEAD_BYTES)
    else
      last_serial = Structs.decode_dead_letter(encoded).serial
    end
    check(count > 0, 'dead_letters: empty batch ' .. name)
    check_equal('dead_times: score of ' .. name, last_serial, times[name])
    increment(counters, 'dead_count', count)
  end
  check_members('dead_pins', pins, read_sorted_set(group.keys.dead_pins))
end

-- External consumers can claim and acknowledge the entries of an external stream.
local function check_pending_entries(group, summary)
  local partition = group.partition
  if partition.state.external_stream ~= '' then return end
  for priority, log in ipairs(partition.state.logs) do
    if log then
      local key, pending = Partition.get_log_key(partition, priority), {}
      for _, item in ipairs(call('XPENDING', key, group.name, '-', '+', '1000000')) do
        pending[item[1]] = true
      end
      check_members('pending entries', summary.pending_entries[priority], pending)
    end
  end
end

local function check_group(group)
  local summary = new_summary()
  for name, encoded in pairs(read_hash(group.keys.batches)) do
    group.batches[name] = Structs.decode_pending_batch(encoded)
    group.batches[name].name = name
  end
  summarize_redrives(group, summary)
  for _, batch in pairs(group.batches) do
    summarize_batch(group, summary, batch)
  end
  check_schedules(group, summary)
  check_consumers(group, summary)
  check_key_queues(group, summary)
  check_copies(group, summary)
  check_dead_letters(group, summary)
  check_pending_entries(group, summary)
  check_members('ranges', summary.ranges, read_sorted_set(group.keys.ranges))
  check_members('pins', summary.pins, read_sorted_set(group.keys.pins))
  for name, expected in pairs(summary.counters) do
    check_equal(name, expected, group.state[name])
  end
end

-- The counts of a log that another Redis client has written to are estimates.
local function check_log(partition, priority, log)
  if partition.state.external_stream ~= '' or log.external_id ~= '' then return end
  local entries = call('XRANGE', Partition.get_log_key(partition, priority), '-', '+')
  local count, bytes = 0, 0
  for _, entry in ipairs(entries) do
    count = count + Entry.describe(entry[2], partition.state.is_plain)
    bytes = bytes + Entry.get_bytes(entry[2])
  end
  check_equal('log entry_count', #entries, log.entry_count)
  check_equal('log messages', count, log.total_count - log.removed_count - log.deleted_count)
  check_equal('log bytes', bytes, log.bytes)
end

return function(keys)
  violations = {}
  local state = Structs.decode_partition(call('GET', keys[1]))
  local partition = { keys = Keys.get_partition_keys(keys[1]), state = state }
  local failed_bytes = 0
  for _, name in ipairs(call('SMEMBERS', partition.keys.groups)) do
    local group, first = Group.load(partition, name), #violations + 1
    if check(group, 'state is missing') then
      check_group(group)
      failed_bytes = failed_bytes + group.state.copy_bytes + group.state.dead_bytes
    end
    for index = first, #violations do
      violations[index] = 'group ' .. name .. ': ' .. violations[index]
    end
  end
  check_equal('failed_bytes', failed_bytes, state.failed_bytes)
  for priority, log in ipairs(state.logs) do
    if log then check_log(partition, priority, log) end
  end
  check_equal('delayed_count', call('HLEN', partition.keys.delayed), state.delayed_count)
  check_equal('has delayed_bytes', state.delayed_count > 0, state.delayed_bytes ~= 0)
  local delayed_times = read_sorted_set(partition.keys.delayed_times)
  check_members('delayed_times', read_hash(partition.keys.delayed), delayed_times)
  return violations
end
