-- Takes the workers that have been silent for a lease off the list.
-- Returns their descriptions.
local call = require('store.scripting.call')
local formats = require('celery_bridge.formats')
local keys = require('store.keys')

local dropped = {}
for _, id in ipairs(redis.call('ZRANGEBYSCORE', keys.workers(), '-inf', call.now)) do
  table.insert(dropped, redis.call('HGET', keys.worker(id), 'description'))
  local queue = keys.worker_queue(id)
  redis.call('UNLINK', keys.worker(id), queue)
  -- A worker of version 0.1 has declared its own queue.
  redis.call('UNLINK', formats.BINDINGS .. queue, formats.PERMANENT_BINDINGS .. queue)
  redis.call('ZREM', keys.workers(), id)
end
return dropped
