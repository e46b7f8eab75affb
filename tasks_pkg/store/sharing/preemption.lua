-- While jobs are being stopped for it, a job or a stage goes before all others. A queued job then
-- waits in a list of its own, so that allocators see it even if it is not its owner's first.
local call = require('store.scripting.call')
local keys = require('store.keys')

local preemption = {}

-- How long the room is kept after the last heartbeat of a job that is giving it up.
local KEPT_SECONDS = 10

function preemption.wait_list(job)
  return 'room:' .. job.id
end

function preemption.has_room_made(job)
  return job.wait_list == preemption.wait_list(job)
end

-- `room` is a KeptRoom of model/pool/owners.py, as JSON.
function preemption.keep_room(id, room)
  redis.call('ZADD', keys.making_room(), call.now + KEPT_SECONDS, id)
  redis.call('HSET', keys.kept_rooms(), id, room)
end

function preemption.give_up_room(id)
  if redis.call('ZREM', keys.making_room(), id) == 1 then
    redis.call('HDEL', keys.kept_rooms(), id)
  end
end

function preemption.keep_room_longer(id)
  redis.call('ZADD', keys.making_room(), 'XX', call.now + KEPT_SECONDS, id)
end

return preemption
