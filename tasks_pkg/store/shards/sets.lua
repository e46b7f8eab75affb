-- Hands shards out and takes them back.
-- A shard is 'PLAN:INDEX', which model/shards.py turns into a range of records. A set's to-do list
-- has each plan with shards left to make, and each shard that has come back. A holder is an
-- attempt's token, or a client's 'ID/LEASE'.
local backlog = require('store.backlog.backlog')
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local dependencies = require('store.dependencies.dependencies')
local keys = require('store.keys')
local records = require('store.jobs.records')

local sets = {}

function sets.exists(set)
  return redis.call('EXISTS', keys.shard_set(set)) == 1
end

-- Returns the set's state as a dependency.
function sets.state(set)
  if redis.call('EXISTS', keys.shards_to_do(set), keys.shards_doing(set)) > 0 then
    return 'waiting'
  elseif not sets.exists(set) then
    return 'deleted'
  end
  return redis.call('EXISTS', keys.shards_failed(set)) == 1 and 'failed' or 'completed'
end

-- Wakes whoever waits for a shard or for the end, and the dependents of the set and its consumers.
function sets.notify(set)
  redis.call('PUBLISH', keys.updates(set), '')
  if sets.exists(set) then
    redis.call('HSET', keys.shard_set(set), 'stirred', call.now)
  end
  dependencies.notify(set)
  for _, batch in ipairs(redis.call('SMEMBERS', keys.shard_consumers(set))) do
    dependencies.notify(batch)
  end
end

-- Returns whether the holder is a job whose attempt is no longer open. A client has no job.
function sets.is_superseded(job_id, holder)
  return job_id ~= nil and not records.load_if_owned(job_id, holder)
end

function sets.lease_of(client)
  return tonumber(client:match('/(.*)$'))
end

function sets.renew_lease(client)
  redis.call('ZADD', keys.shard_leases(), 'GT', call.now + sets.lease_of(client), client)
end

-- Returns the rank of the kind (evaluation, prediction or training) of a plan or a shard.
local function kind_rank(set, plan_or_shard)
  return redis.call('HGET', keys.shard_set(set), 'rank:' .. plan_or_shard:match('^%d+'))
end

-- The order is by kind, then by plan. A shard that has come back goes before those yet to be made.
function sets.add_to_do(set, plan_or_shard)
  local plan, index = plan_or_shard:match('^(%d+):?(.*)$')
  local score = kind_rank(set, plan) * 2 ^ 32 + 2 * plan + (index == '' and 1 or 0)
  redis.call('ZADD', keys.shards_to_do(set), score, plan_or_shard)
end

function sets.record_timing(set, shard, seconds)
  local rank = kind_rank(set, shard)
  redis.call('HINCRBY', keys.shard_set(set), 'timed:' .. rank, 1)
  redis.call('HINCRBYFLOAT', keys.shard_set(set), 'seconds:' .. rank, seconds)
end

-- Returns how many shards of this one's kind have been timed, and their seconds in all.
function sets.timings(set, shard)
  local rank = kind_rank(set, shard)
  local found = redis.call('HMGET', keys.shard_set(set), 'timed:' .. rank, 'seconds:' .. rank)
  return tonumber(found[1] or 0), tonumber(found[2] or 0)
end

local function take_next(set)
  local first = redis.call('ZRANGE', keys.shards_to_do(set), 0, 0)[1]
  if not first then
    return nil
  elseif first:find(':') then
    redis.call('ZREM', keys.shards_to_do(set), first)
    return first
  end
  local plan = first
  local made = redis.call('HINCRBY', keys.shard_set(set), 'made:' .. plan, 1)
  if made == tonumber(redis.call('HGET', keys.shard_set(set), 'count:' .. plan)) then
    redis.call('ZREM', keys.shards_to_do(set), plan)
  end
  return plan .. ':' .. (made - 1)
end

-- Returns an open hand-out, {shard, holder, since}, or nil.
function sets.find_hand_out(set, id)
  local text = redis.call('HGET', keys.shards_doing(set), id)
  return text and cjson.decode(text) or nil
end

-- Gives the next shard to a holder, under the hand-out's `id`. Returns the shard, or nil.
function sets.hand_out(set, id, holder)
  local shard = take_next(set)
  if shard then
    local hand_out = { shard = shard, holder = holder, since = call.now }
    redis.call('HSET', keys.shards_doing(set), id, cjson.encode(hand_out))
    redis.call('SADD', keys.held_shards(holder), set .. ':' .. id)
  end
  return shard
end

-- Ends a hand-out and returns it, or returns nil if it has ended already.
function sets.close_hand_out(set, id)
  local hand_out = sets.find_hand_out(set, id)
  if hand_out then
    redis.call('HDEL', keys.shards_doing(set), id)
    redis.call('SREM', keys.held_shards(hand_out.holder), set .. ':' .. id)
  end
  return hand_out
end

-- Returns {tries, message} for a shard that has come back and is not done yet, or else nil.
function sets.history(set, shard)
  local text = redis.call('HGET', keys.shard_history(set), shard)
  return text and cjson.decode(text) or nil
end

-- Notes that a shard has come back. With a `failure` message, that costs it a retry.
function sets.record_return(set, shard, failure)
  local history = sets.history(set, shard) or { tries = 0 }
  if failure then
    history = { tries = history.tries + 1, message = failure }
  end
  redis.call('HSET', keys.shard_history(set), shard, cjson.encode(history))
  return history
end

-- Returns a shard to the to-do list, or lists it as failed if it has no retries left.
function sets.put_back(set, shard, failure)
  local history = sets.record_return(set, shard, failure)
  if history.tries > tonumber(redis.call('HGET', keys.shard_set(set), 'retries')) then
    redis.call('HDEL', keys.shard_history(set), shard)
    redis.call('HSET', keys.shards_failed(set), shard, history.message)
  else
    sets.add_to_do(set, shard)
  end
  sets.notify(set)
end

-- Returns whether the holder has shards left.
local function release_some(holder, failure)
  repeat
    local held = redis.call('SRANDMEMBER', keys.held_shards(holder))
    if not held then
      return false
    end
    local set, id = held:match('^(.-):(.*)$')
    sets.put_back(set, sets.close_hand_out(set, id).shard, failure)
    budget.spend_on_commands(20)
  until budget.is_spent()
  return redis.call('EXISTS', keys.held_shards(holder)) == 1
end

backlog.register('holder', function(subject)
  local holder, failure = subject:match('^(%S*) (.*)$')
  return release_some(holder, failure ~= '' and failure or nil) and 0 or nil
end)

-- Puts back every shard that a holder has.
function sets.release_holder(holder, failure)
  if release_some(holder, failure) then
    backlog.add('holder', holder .. ' ' .. (failure or ''))
  end
end

return sets
