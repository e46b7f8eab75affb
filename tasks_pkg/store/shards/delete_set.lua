-- Removes a set of shards. The jobs that wait for it are stopped.
-- Returns whether it must be called again, because many shards were handed out.
local call = require('store.scripting.call')
local keys = require('store.keys')
local sets = require('store.shards.sets')

local args = ...

local set = args.set

local CLOSED_AT_ONCE = 1000
call.allow_when_oom()
for _, id in ipairs(redis.call('HRANDFIELD', keys.shards_doing(set), CLOSED_AT_ONCE) or {}) do
  local hand_out = sets.close_hand_out(set, id)
  sets.add_to_do(set, hand_out.shard) -- The set must not seem complete between two calls.
end
if redis.call('EXISTS', keys.shards_doing(set)) == 1 then
  return true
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
