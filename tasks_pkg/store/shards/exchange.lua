-- Takes a holder's report on one shard, and hands it another. Either may be left out.
-- Returns {'ok', shard}, or if no shard was handed out {'ok', count}, where the count is of others'
-- shards that may yet come back. Refuses with {'missing'} or {'superseded'}.
local call = require('store.scripting.call')
local keys = require('store.keys')
local sets = require('store.shards.sets')

local args = ...

local set, holder = args.set, args.holder
local timeout = redis.call('HGET', keys.shard_set(set), 'timeout')
if sets.is_superseded(args.job, holder) then
  return { 'superseded' }
elseif not timeout then
  return { 'missing' }
end

local function complete(hand_out, counters)
  redis.call('HINCRBY', keys.shard_set(set), 'done', 1)
  redis.call('HDEL', keys.shard_history(set), hand_out.shard)
  for name, amount in pairs(counters) do
    redis.call('HINCRBYFLOAT', keys.shard_counters(set), name, amount)
  end
  if timeout == 'auto' then
    sets.record_timing(set, hand_out.shard, call.now - hand_out.since)
  end
  if redis.call('EXISTS', keys.shards_to_do(set)) == 0 then
    sets.notify(set)
  end
end

-- Lists as failed a shard that a loop counted as done before its work was really done.
local function recant(shard, message)
  if
    not sets.history(set, shard)
    and redis.call('HSETNX', keys.shards_failed(set), shard, message) == 1
  then
    redis.call('HINCRBY', keys.shard_set(set), 'done', -1)
    sets.notify(set)
  end
end

-- Returns the shard if it was given back unfinished. A stale report changes nothing.
local function apply(report)
  if report.outcome == 'recant' then
    return recant(report.id, report.message)
  end
  local hand_out = sets.close_hand_out(set, report.id)
  if hand_out and report.outcome == 'done' then
    complete(hand_out, report.counters)
  elseif hand_out then
    sets.put_back(set, hand_out.shard, report.message)
    return report.outcome == 'back' and hand_out.shard or nil
  end
end

local function holds_any()
  for _, held in ipairs(redis.call('SMEMBERS', keys.held_shards(holder))) do
    if held:sub(1, #set) == set then
      return true
    end
  end
  return false
end

local function count_worth_waiting_for()
  -- A job's processes may wait for each other, as a data loader's do. So none of them waits for
  -- other jobs while the job has a shard, and only the last of them to run out does.
  if args.job and holds_any() then
    return 0
  end
  local count = redis.call('HLEN', keys.shards_doing(set))
  for _, id in ipairs(args.own) do
    count = count - redis.call('HEXISTS', keys.shards_doing(set), id)
  end
  return count
end

call.allow_when_oom()
local given_back = args.report and apply(args.report)
if args.job and given_back then
  redis.call('HSET', keys.last_returned_shards(), holder, set .. ':' .. given_back)
elseif args.job and args.take then
  redis.call('HDEL', keys.last_returned_shards(), holder)
end
if not args.take then
  return { 'ok', 0 }
end

local repeated = sets.find_hand_out(set, args.take)
local shard = repeated and repeated.shard or sets.hand_out(set, args.take, holder)
if not shard then
  return { 'ok', count_worth_waiting_for() }
end
if not args.job then
  sets.renew_lease(holder)
end
if timeout ~= '' then
  redis.call('SADD', keys.timed_shard_sets(), set)
end
return { 'ok', shard }
