-- A group's state in one partition. A loaded group also collects the changes of one call, which
-- group_transaction.lua writes.
local Keys = require('keys')
local Partition = require('partition')
local Structs = require('structs')
local Util = require('util')

local call = redis.call
local decode_group = Structs.decode_group

-- What a seek deletes. The numbers are the lists of pending redrives.
local UNSETTLED_KEYS = {
  1,
  2,
  3,
  'batches',
  'ranges',
  'ready',
  'leases',
  'retries',
  'copy_order',
  'copy_ids',
  'copy_bodies',
  'key_tails',
  'key_links',
  'pins',
  'consumers',
  'redrive_queue',
}
local DEAD_KEYS = { 'dead_times', 'dead_letters', 'dead_pins' }

local Group = {}

-- The approximate memory of a retry copy's or a dead letter's index members and hash fields.
Group.FAILED_OVERHEAD_BYTES = 400

-- What a seek in progress has not yet restored.
Group.SEEK_KEYS = { 'seek_copy_order', 'seek_batches', 'seek_copy_bodies', 'seek_redrive_queue' }

function Group.new(partition, name, keys, state)
  return {
    partition = partition,
    name = name,
    keys = keys,
    state = state,
    is_changed = false,
    has_emitted_ready = false,
    batches = {}, -- by name; false if it does not exist
    consumers = {}, -- by id; false if it does not exist
    changed_batches = false,
    writes = false, -- see write_buffer.lua
    released_positions = false,
    released_key_hashes = false,
    new_dead_letters = false,
    dead_batches = false,
  }
end

-- Returns the group, or nil if it has no state in this partition.
function Group.load(partition, name)
  local keys = Keys.get_group_keys(partition.keys, name)
  local encoded = call('GET', keys.state)
  return encoded and Group.new(partition, name, keys, decode_group(encoded)) or nil
end

function Group.load_all(partition)
  local groups = {}
  for _, name in ipairs(call('SMEMBERS', partition.keys.groups)) do
    Util.append(groups, Group.load(partition, name))
  end
  return groups
end

function Group.save_state(group)
  if not group.is_changed then return end
  call('SET', group.keys.state, Structs.encode_group(group.state))
  group.is_changed = false
end

-- Reserves count serials, or one, and returns the first. Serials order a group's leases and dead
-- letters, and are also their time in microseconds.
function Group.allocate_serial(group, count)
  local serial = math.max(group.state.serial + 1, group.partition.now_us)
  group.state.serial = serial + (count or 1) - 1
  group.is_changed = true
  return serial
end

-- Adds bytes to field, 'copy_bytes' or 'dead_bytes'. They count towards the topic's max_bytes.
function Group.add_failed_bytes(group, field, bytes)
  local partition = group.partition
  group.state[field] = group.state[field] + bytes
  partition.state.failed_bytes = partition.state.failed_bytes + bytes
  group.is_changed = true
  partition.is_changed = true
end

-- Counts messages that were removed before the group settled them. Its streams get NOTICE_GAP.
function Group.record_dropped(group, count)
  local state = group.state
  state.dropped_count = state.dropped_count + count
  state.unnotified_drop_count = state.unnotified_drop_count + count
  group.is_changed = true
end

-- Returns when find_expired_leases next has work, or 0.
function Group.get_next_lease_expiry(group)
  if group.state.trim_epoch ~= group.partition.state.trim_epoch then return group.partition.now end
  return Util.get_min_score(group.keys.leases)
end

-- Notifies the group's readers that it has ready messages, or an earlier time to wake at.
function Group.emit_ready(group)
  if group.has_emitted_ready then return end
  group.has_emitted_ready = true
  Partition.emit_event(group.partition, 'ready ' .. group.name)
end

-- Deletes everything unsettled. With keeps_seek_keys, what a seek is about to restore remains.
function Group.clear_unsettled(group, keeps_seek_keys)
  local state = group.state
  Keys.unlink(group.keys, UNSETTLED_KEYS)
  if not keeps_seek_keys then
    Keys.unlink(group.keys, { 'queued_letters', unpack(Group.SEEK_KEYS) })
  end
  Group.add_failed_bytes(group, 'copy_bytes', -state.copy_bytes)
  state.ready_count = 0
  state.blocked_count = 0
  state.in_flight_count = 0
  state.retrying_count = 0
  state.copy_count = 0
  state.unnotified_drop_count = 0
  state.candidate_credit = 0
  state.pending_reference_bytes = 0
  state.queued_redrive_count = 0
  state.seek_target = ''
  state.pending_redrives = { 0, 0, 0 }
  state.priority_credits = { 0, 0, 0 }
  state.read_offsets = { 0, 0, 0 }
  state.trim_epoch = group.partition.state.trim_epoch
  state.trim_scan_cursors = { '-', '-', '-' }
  Partition.emit_event(group.partition, 'reset ' .. group.name)
end

function Group.clear_dead_letters(group)
  Keys.unlink(group.keys, DEAD_KEYS)
  Group.add_failed_bytes(group, 'dead_bytes', -group.state.dead_bytes)
  group.state.dead_count = 0
  group.state.dead_reference_bytes = 0
end

return Group
