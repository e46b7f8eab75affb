-- Gives a worker one of its host's curves to move. Others leave that output alone until it is
-- moved, or for a while.
-- Returns the output and the metric, or an empty list if no curve waits.
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local curves = require('store.outputs.curves')
local keys = require('store.keys')

local args = ...

local RETRY_SECONDS = 300

local waiting = keys.host_curves(args.host)
while not budget.is_spent() do
  local output = redis.call('ZRANGEBYSCORE', waiting, 0, call.now, 'LIMIT', 0, 1)[1]
  if not output then
    break
  end
  call.allow_when_oom()
  local name = curves.find_long(output)
  if name then
    redis.call('ZADD', waiting, call.now + RETRY_SECONDS, output)
    redis.call('ZADD', keys.orphaned_uploads(), call.now, output .. '/' .. args.token)
    return { output, name }
  end
  curves.withdraw(output)
  budget.spend_on_commands(4)
end
return {}
