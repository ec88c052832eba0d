-- Builds every Redis key. The suffixes are part of the storage format: see docs/storage.md.
local call = redis.call

local CATALOG_SUFFIXES = {
  state = 'state',
  events = 'news',
  records = 'records',
  topics = 'topics',
  groups = 'groups',
  deleted = 'deleted',
  external_keys = 'adopted',
  source_topics = 'sources',
  brokers = 'brokers',
}

-- The numbers are the logs, by priority.
local PARTITION_SUFFIXES = {
  'log-high',
  'log',
  'log-low',
  state = 'state',
  events = 'news',
  groups = 'groups',
  recent = 'recent',
  delayed_times = 'timers',
  delayed = 'parcels',
  delayed_by_key = 'parcel-keys',
  promoted = 'promoted',
  dedup = 'claims',
  old_dedup = 'old-claims',
}

-- The numbers are the lists of pending redrives, by priority.
local GROUP_SUFFIXES = {
  'rejoin1',
  'rejoin2',
  'rejoin3',
  state = 'state',
  streams = 'streams',
  consumers = 'holders',
  batches = 'units',
  ranges = 'spans',
  ready = 'ready',
  leases = 'leases',
  retries = 'retries',
  copy_order = 'copies',
  copy_ids = 'copy-ids',
  copy_bodies = 'bodies',
  key_tails = 'tails',
  key_links = 'links',
  pins = 'pins',
  dead_times = 'dead',
  dead_letters = 'letters',
  dead_pins = 'dead-pins',
  redrive_queue = 'redrive-queue',
  queued_letters = 'redrive-letters',
  seek_copy_order = 'seek-copies',
  seek_batches = 'seek-units',
  seek_copy_bodies = 'seek-bodies',
  seek_redrive_queue = 'seek-redrive-queue',
}

local MAX_CACHED_KEYSPACES = 500

local Keys = {}

-- A keyspace builds each key on first use. Keyspaces are memoized between calls; they depend only
-- on their prefix, and hold nothing that was read from Redis.
local cache = {}
local cached_count = 0

local function create_metatable(suffixes)
  return {
    __index = function(keyspace, name)
      local key = keyspace.prefix .. suffixes[name]
      keyspace[name] = key
      return key
    end,
  }
end

local CATALOG = create_metatable(CATALOG_SUFFIXES)
local PARTITION = create_metatable(PARTITION_SUFFIXES)
local GROUP = create_metatable(GROUP_SUFFIXES)

local function create_keyspace(prefix, metatable)
  if cached_count >= MAX_CACHED_KEYSPACES then
    cache = {}
    cached_count = 0
  end
  cached_count = cached_count + 1
  return setmetatable({ prefix = prefix, children = {} }, metatable)
end

local function get_keyspace(state_key, metatable)
  local keyspace = cache[state_key]
  if not keyspace then
    keyspace = create_keyspace(string.sub(state_key, 1, -#'state' - 1), metatable)
    cache[state_key] = keyspace
  end
  return keyspace
end

function Keys.get_catalog_keys(state_key)
  return get_keyspace(state_key, CATALOG)
end

function Keys.get_partition_keys(state_key)
  return get_keyspace(state_key, PARTITION)
end

function Keys.get_group_keys(partition_keys, group_name)
  local keyspace = partition_keys.children[group_name]
  if not keyspace then
    keyspace = create_keyspace(partition_keys.prefix .. '@' .. group_name .. '|', GROUP)
    partition_keys.children[group_name] = keyspace
  end
  return keyspace
end

-- Unlinks the keys with these names.
function Keys.unlink(keyspace, names)
  local keys = {}
  for index, name in ipairs(names) do
    keys[index] = keyspace[name]
  end
  call('UNLINK', unpack(keys))
end

local function list_names(suffixes)
  local names = {}
  for name in pairs(suffixes) do
    if name ~= 'events' then names[#names + 1] = name end
  end
  return names
end

Keys.PARTITION_KEY_NAMES = list_names(PARTITION_SUFFIXES)
Keys.GROUP_KEY_NAMES = list_names(GROUP_SUFFIXES)

return Keys
