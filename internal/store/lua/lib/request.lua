-- The arguments and the time of one function call.
--
-- keys[1] is the state key of a partition or of the catalog. All other keys are derived from it,
-- and so are in its slot. keys[2] never exists: it makes a Cluster return TRYAGAIN while the slot
-- is migrating, so that no call sees only some of its keys.
local Clock = require('clock')

local floor = math.floor

local Request = {}

Request.STORAGE_FORMAT = 1

function Request.new(args)
  local now_us = Clock.get_time_us()
  return { args = args, arg_index = 0, now_us = now_us, now = floor(now_us / 1000) }
end

function Request.read_text(request)
  local index = request.arg_index + 1
  request.arg_index = index
  return request.args[index]
end

function Request.read_number(request)
  return tonumber(Request.read_text(request))
end

function Request.read_boolean(request)
  return Request.read_text(request) == '1'
end

-- Returns the next count arguments, or all that remain, as a list.
function Request.read_list(request, count)
  local first = request.arg_index + 1
  request.arg_index = count and request.arg_index + count or #request.args
  return { unpack(request.args, first, request.arg_index) }
end

function Request.has_more_args(request)
  return request.arg_index < #request.args
end

return Request
