-- Tells a listed worker to take no more jobs, or to take them again.
local keys = require('store.keys')

local args = ...

local worker = keys.worker(args.worker_id)
if redis.call('EXISTS', worker) == 1 then
  redis.call('HSET', worker, 'draining', args.draining and '1' or '')
  redis.call('PUBLISH', worker, 'drain')
end
