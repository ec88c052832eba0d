-- flags: no-writes
-- Lists a page of the messages that a group has in flight or retrying.
-- Arguments:
--   1 source          'entries' (the pending entries of a log), 'detached' or 'copies'
--   2 priority        of the log
--   3 start           as XPENDING takes it for entries, and ZRANGE BYLEX otherwise
--   4 includes_ready  also list the messages that have been read and await a delivery
-- Results:
--   1 start for the next page, or ''
--   2 for each message the list {batch name, index from 0, salt, its entry id if that is not in the
--     batch name or else '', status (message_status.lua), the body of a copy or ''}
local Batch = require('batch')
local GroupTransaction = require('group_transaction')
local MessageStatus = require('message_status')
local Partition = require('partition')
local Pending = require('pending')
local Request = require('request')
local Util = require('util')

local call = redis.call

local PAGE_SIZE = 100
-- One call's work in bytes read, with a fixed cost for each message.
local BUDGET, MESSAGE_COST = 1048576, 500

local function add_message(group, page, batch, index)
  local status = MessageStatus.get(group, batch, index)
  if status[1] == MessageStatus.DONE then return end
  if status[1] == MessageStatus.READY and not page.includes_ready then return end
  local body = Batch.is_copy(batch) and call('HGET', group.keys.copy_bodies, batch.name) or ''
  local entry_id = Batch.get_entry_id(batch, index)
  Util.append(page.messages, { batch.name, index - 1, batch.salt, entry_id, status, body })
  page.budget = page.budget - #body
end

local function add_messages(group, page, batch, first, last)
  for from, to, state, lease in Batch.iterate_state_ranges(batch, first, last) do
    if lease or state == Batch.RETRYING or page.includes_ready then
      for index = from, to do
        add_message(group, page, batch, index)
      end
      page.budget = page.budget - MESSAGE_COST * (to - from)
    end
    page.budget = page.budget - MESSAGE_COST
  end
end

-- Each source has a function that lists items, and one that adds an item and returns its sort key.
local SOURCES = { entries = {}, detached = {}, copies = {} }

function SOURCES.entries.list(group, priority, start)
  if not group.partition.state.logs[priority] then return {} end
  return redis.pcall(
    'XPENDING',
    Partition.get_log_key(group.partition, priority),
    group.name,
    start,
    '+',
    PAGE_SIZE
  )
end

function SOURCES.entries.add(group, page, item)
  local entry_id, consumer_name = item[1], item[2]
  local batch, first, last = Pending.find_by_entry(group, page.priority, entry_id)
  if batch then
    add_messages(group, page, batch, first, last)
  elseif consumer_name ~= group.state.consumer_name then
    local status = MessageStatus.get_external(group, item)
    Util.append(page.messages, { page.priority .. entry_id, 0, 0, '', status, '' })
  end
  return entry_id
end

function SOURCES.detached.list(group, priority, start)
  return call(
    'ZRANGE',
    group.keys.pins,
    start,
    '(' .. priority + 1,
    'BYLEX',
    'LIMIT',
    '0',
    PAGE_SIZE
  )
end

function SOURCES.detached.add(group, page, pin)
  local batch = Pending.load(group, Pending.get_name_from_entry_order(pin))
  add_messages(group, page, batch, 1, #batch.states)
  return pin
end

function SOURCES.copies.list(group, _, start)
  return call('ZRANGE', group.keys.copy_order, start, '+', 'BYLEX', 'LIMIT', '0', PAGE_SIZE)
end

function SOURCES.copies.add(group, page, member)
  add_messages(group, page, Pending.load(group, Pending.get_name_from_copy_order(member)), 1, 1)
  return member
end

return GroupTransaction.define_function(function(group, request)
  local source = SOURCES[Request.read_text(request)]
  local page = { priority = Request.read_number(request), messages = {}, budget = BUDGET }
  local items = source.list(group, page.priority, Request.read_text(request))
  page.includes_ready = Request.read_boolean(request)
  local last_key
  for _, item in ipairs(items) do
    if #page.messages >= PAGE_SIZE or page.budget <= 0 then break end
    last_key = source.add(group, page, item)
  end
  return last_key and '(' .. last_key or '', page.messages
end)
