-- Adds a plan to a set. If settings are given, the set is made first.
-- Returns 'ok', 'missing' or 'superseded'.
local call = require('store.scripting.call')
local keys = require('store.keys')
local sets = require('store.shards.sets')

local args = ...

local set = args.set
if call.was_applied(args.request_id) then
  return 'ok'
elseif sets.is_superseded(args.job, args.holder) then
  return 'superseded'
elseif args.settings then
  redis.call('HSET', keys.shard_set(set), 'created', call.now)
  for name, value in pairs(args.settings) do
    redis.call('HSET', keys.shard_set(set), name, value)
  end
  redis.call('ZADD', keys.shard_sets(), 0, set)
elseif not sets.exists(set) then
  return 'missing'
end
call.mark_applied(args.request_id)
if args.count > 0 then
  local plan = tostring(redis.call('RPUSH', keys.shard_plans(set), args.plan) - 1)
  local count = string.format('%d', args.count)
  redis.call('HSET', keys.shard_set(set), 'count:' .. plan, count, 'rank:' .. plan, args.kind_rank)
  redis.call('HINCRBY', keys.shard_set(set), 'total', count)
  sets.add_to_do(set, plan)
  sets.notify(set)
end
return 'ok'
