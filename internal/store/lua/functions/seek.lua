-- flags: allow-oom
-- Does a bounded part of a seek. An earlier seek that is still in progress is finished first.
-- Arguments:
--   1 start       as Log.get_start_id takes it
--   2 has_begun   result 1 of the previous call
--   3 nonce
--   4 is_ordered
-- Results:
--   1 whether this seek has begun
--   2 whether a seek is still in progress
local GroupTransaction = require('group_transaction')
local Request = require('request')
local Seek = require('seek')
local Util = require('util')

return GroupTransaction.define_function(function(group, request)
  local start = Request.read_text(request)
  local has_begun = Request.read_boolean(request)
  local options = {}
  options.nonce = Request.read_number(request)
  options.is_ordered = Request.read_boolean(request)

  if not has_begun and not Seek.is_in_progress(group) then
    Seek.begin(group, start)
    has_begun = true
  end
  if Seek.is_in_progress(group) then Seek.continue(group, options) end
  group.is_changed = true
  return Util.to_integer(has_begun), Util.to_integer(Seek.is_in_progress(group))
end)
