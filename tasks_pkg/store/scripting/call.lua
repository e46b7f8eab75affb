-- The running call of a script: its named arguments, and the time.
-- script.py writes ARGV[1]. Arguments that are bytes follow it, since JSON cannot hold them.
local keys = require('store.keys')
local schema = require('store.schema')

local call = cjson.decode(ARGV[1])

for index, path in ipairs(call.binary_paths) do
  local parent = call.args
  for depth = 1, #path - 1 do
    parent = parent[path[depth]]
  end
  parent[path[#path]] = ARGV[1 + index]
end

local clock = redis.call('TIME')
call.now = tonumber(clock[1]) + math.floor(tonumber(clock[2]) / 1000) / 1000

-- Lets the rest of the script write although Redis is full. Redis refuses a script whose first
-- write could use more memory, and lets any other run to its end.
function call.allow_when_oom()
  redis.call('DEL', keys.nothing())
end

-- A user's request has a random id, so that repeating it after a lost reply does nothing.
function call.was_applied(request_id)
  return redis.call('EXISTS', keys.applied(request_id)) == 1
end

function call.mark_applied(request_id, reply)
  redis.call('SET', keys.applied(request_id), reply or 1, 'EX', 600)
end

-- Runs a script and then any `call.before_reply`, unless the pool has been upgraded past this code.
function call.run(script)
  local format = tonumber(redis.call('GET', keys.format())) or schema.FORMAT
  if format > schema.FORMAT then
    return redis.error_reply('NEWERFORMAT ' .. format)
  end
  local reply = script(call.args)
  if call.before_reply then
    call.before_reply()
  end
  return reply
end

return call
