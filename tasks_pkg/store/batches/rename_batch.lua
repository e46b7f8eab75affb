-- Gives a batch another name. Among the batches of that name, it keeps its time of submission.
local keys = require('store.keys')

local args = ...

local old_name, created = unpack(redis.call('HMGET', keys.batch(args.batch), 'name', 'created'))
if old_name then
  redis.call('HSET', keys.batch(args.batch), 'name', args.name)
  redis.call('ZREM', keys.batches_by_name(old_name), args.batch)
  redis.call('ZADD', keys.batches_by_name(args.name), created, args.batch)
end
