-- Keeps a partition within its Limits (structs.txt).
local EntryID = require('entry_id')
local Eviction = require('eviction')
local LogHead = require('log_head')
local Partition = require('partition')
local StreamGroups = require('stream_groups')
local Util = require('util')

-- One call's work, in bytes read. Removing an entry or another item also has a fixed cost.
local TRIM_BUDGET, ENTRY_COST, EVICTION_COST = 3000000, 4000, 30000

local Capacity = {}

function Capacity.exceeds_bytes(partition, limits, bytes)
  return Partition.get_stored_bytes(partition) + bytes > limits.max_bytes
end

-- Returns whether the partition would exceed a limit with these additional bytes and messages.
function Capacity.is_exceeded(partition, limits, bytes, count)
  if Capacity.exceeds_bytes(partition, limits, bytes) then return true end
  if limits.max_messages == 0 then return false end
  count = count + Partition.get_stored_count(partition) + partition.state.delayed_count
  return count > limits.max_messages
end

-- Returns whether a write would fit after removing everything that Capacity.trim may remove.
function Capacity.can_fit(partition, limits, bytes, count)
  local state = partition.state
  bytes = bytes + state.dedup_bytes + state.old_dedup_bytes
  if not limits.drop_oldest then
    bytes = bytes + state.delayed_bytes + state.failed_bytes
    count = count + state.delayed_count
  end
  return bytes <= limits.max_bytes and (limits.max_messages == 0 or count <= limits.max_messages)
end

-- Returns the name of the group that needs the oldest entry, or ''.
function Capacity.find_slowest_group(partition)
  local name, oldest_id = '', nil
  for priority, log in ipairs(partition.state.logs) do
    local key = Partition.get_log_key(partition, priority)
    for _, group in ipairs(log and StreamGroups.list(key) or {}) do
      local id = EntryID.get_earlier(
        StreamGroups.get_oldest_pending_id(key, group),
        LogHead.get_oldest_pinned_id(partition, priority, group.name)
      )
      if not id and group['last-delivered-id'] ~= log.last_id then
        id = group['last-delivered-id']
      end
      if id and (not oldest_id or EntryID.is_before(id, oldest_id)) then
        name = group.name
        oldest_id = id
      end
    end
  end
  return name
end

-- Returns the head with the oldest entry, and that entry's time; or nil.
local function find_oldest_head(heads, is_settled_only)
  local oldest, oldest_id
  for _, head in ipairs(heads) do
    local entry = LogHead.peek(head)
    if entry and (not is_settled_only or LogHead.is_settled(head, entry[1])) then
      if not oldest or EntryID.is_before(entry[1], oldest_id) then
        oldest = head
        oldest_id = entry[1]
      end
    end
  end
  return oldest, oldest and (EntryID.split(oldest_id))
end

-- Drops the oldest unsettled data of any kind. Returns the cost, or nil if there is none.
local function drop_oldest(partition, heads, sources, exceeds_bytes)
  local head, entry_time = find_oldest_head(heads, false)
  local source = Eviction.find_oldest(sources, exceeds_bytes)
  if source and (not head or source.time <= entry_time) then
    local unpins_entry = Eviction.is_dead_batch(source)
    local bytes = Eviction.drop(partition, sources, source)
    for index = 1, unpins_entry and #heads or 0 do
      LogHead.update_pending_id(heads[index])
    end
    return bytes + EVICTION_COST
  end
  return head and LogHead.remove(head, false) + ENTRY_COST
end

-- Removes settled entries that are past the retention, and whatever limits allow in order to fit
-- bytes and count more. Returns whether work remains, and when the oldest settled entry expires, or
-- 0.
function Capacity.trim(partition, limits, bytes, count)
  local heads, settled_bytes = {}, 0
  for priority, log in ipairs(partition.state.logs) do
    if log and log.entry_count > 0 then
      local head = LogHead.open(partition, priority, limits)
      Util.append(heads, head)
      if limits.retention_bytes >= 0 then
        settled_bytes = settled_bytes + LogHead.get_settled_bytes(head)
      end
    end
  end

  local budget, retention_end = TRIM_BUDGET, 0
  local sources
  while budget > 0 do
    local settled_head, entry_time = find_oldest_head(heads, true)
    retention_end = settled_head and limits.retention >= 0 and entry_time + limits.retention or 0
    local exceeds_retention = (retention_end > 0 and retention_end <= partition.now)
      or limits.retention_bytes == 0
      or (limits.retention_bytes > 0 and settled_bytes > limits.retention_bytes)
    local exceeds_limit = Capacity.is_exceeded(partition, limits, bytes, count)
    local cost
    if settled_head and (exceeds_limit or exceeds_retention) then
      local entry_bytes = LogHead.remove(settled_head, true)
      settled_bytes = settled_bytes - entry_bytes
      cost = entry_bytes + ENTRY_COST
    elseif exceeds_limit and limits.drop_oldest then
      sources = sources or Eviction.open(partition)
      cost =
        drop_oldest(partition, heads, sources, Capacity.exceeds_bytes(partition, limits, bytes))
    end
    if not cost then break end
    budget = budget - cost
  end
  for _, head in ipairs(heads) do
    LogHead.commit(head)
  end
  return budget <= 0, retention_end
end

return Capacity
