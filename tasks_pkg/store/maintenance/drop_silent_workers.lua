-- Takes the workers that have been silent for a lease off the list.
-- Returns their descriptions.
local call = require('store.scripting.call')
local keys = require('store.keys')

local dropped = {}
for _, id in ipairs(redis.call('ZRANGEBYSCORE', keys.workers(), '-inf', call.now)) do
  table.insert(dropped, redis.call('HGET', keys.worker(id), 'description'))
  redis.call('UNLINK', keys.worker(id), keys.worker_queue(id))
  redis.call('ZREM', keys.workers(), id)
end
return dropped
