-- Removes a set of shards. The jobs that wait for it are stopped.
local call = require('store.scripting.call')
local keys = require('store.keys')
local sets = require('store.shards.sets')

local args = ...

local set = args.set
call.allow_when_oom()
for _, id in ipairs(redis.call('HKEYS', keys.shards_doing(set))) do
  sets.close_hand_out(set, id)
end
sets.notify(set)
redis.call(
  'UNLINK',
  keys.shard_set(set),
  keys.shard_plans(set),
  keys.shards_to_do(set),
  keys.shard_history(set),
  keys.shards_failed(set),
  keys.shard_counters(set),
  keys.shard_consumers(set)
)
redis.call('ZREM', keys.shard_sets(), set)
