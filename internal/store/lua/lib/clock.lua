-- Redis's clock. Tests replace this module.
local call = redis.call

local Clock = {}

function Clock.get_time_us()
  local time = call('TIME')
  return time[1] * 1000000 + time[2]
end

return Clock
