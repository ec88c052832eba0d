-- flags: allow-oom
-- Shares a consumer group with external consumers. Claims their entries once those have been idle
-- for the ack timeout, and resets the idle time of leat's entries, so that their XAUTOCLAIM skips
-- them.
-- Arguments:
--   1 nonce
--   2 is_ordered
--   3 ack_timeout
--   4 start  the result of the previous call, or '-'
-- Results:
--   1 where to continue, or '-' if no more entries are pending
local Group = require('group')
local GroupTransaction = require('group_transaction')
local Log = require('log')
local Partition = require('partition')
local Pending = require('pending')
local Request = require('request')
local TrackEntries = require('track_entries')
local Util = require('util')

local call = redis.call
local PRIORITY = Partition.NORMAL_PRIORITY

local MAX_COUNT, MAX_BYTES = 200, 2097152

-- Returns the bytes of the entry.
local function claim_entry(group, key, id, delivery_count, options)
  -- For a trimmed entry, XCLAIM returns nothing and removes it from the pending list.
  local entries = call('XCLAIM', key, group.name, group.state.consumer_name, '0', id)
  -- The external consumer had claimed it from leat, which still tracks it.
  if Pending.find_by_entry(group, PRIORITY, id) then return 0 end
  Group.emit_ready(group)
  if not entries[1] then
    call('XACK', key, group.name, id)
    Group.record_dropped(group, 1)
    return 0
  end
  local batches = {}
  local _, bytes = TrackEntries.track(group, PRIORITY, entries, options, batches)
  batches[1].attempts = delivery_count
  return bytes
end

return GroupTransaction.define_function(function(group, request)
  local options = {}
  options.nonce = Request.read_number(request)
  options.is_ordered = Request.read_boolean(request)
  local ack_timeout = Request.read_number(request)
  local partition, state = group.partition, group.state
  local key = Partition.get_log_key(partition, PRIORITY)
  Log.sync(partition, PRIORITY)

  local own_ids, bytes = {}, 0
  local last_id
  for _, item in
    ipairs(redis.pcall('XPENDING', key, group.name, Request.read_text(request), '+', MAX_COUNT))
  do
    if bytes >= MAX_BYTES then break end
    local id, consumer_name, idle_time, delivery_count = unpack(item)
    last_id = id
    if consumer_name == state.consumer_name then
      Util.append(own_ids, id)
    elseif idle_time >= ack_timeout then
      bytes = bytes + claim_entry(group, key, id, delivery_count, options)
    end
  end
  -- XCLAIM would remove leat's trimmed entries before find_expired_leases has counted them.
  if #own_ids > 0 and state.trim_epoch == partition.state.trim_epoch then
    call(
      'XCLAIM',
      key,
      group.name,
      state.consumer_name,
      '0',
      unpack(Util.append(own_ids, 'JUSTID'))
    )
  end
  return last_id and '(' .. last_id or '-'
end)
