-- Returns an attempt's shards when it ends, and lets jobs depend on a set of shards.
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local schema = require('store.schema')
local sets = require('store.shards.sets')
local states = require('store.dependencies.states')

-- To the iterator, an exception in a loop's body looks like a break, which costs the shard nothing.
-- So if the job then fails, the shard that it last gave back is charged a retry afterwards.
local function charge(last_returned, failure)
  local set, shard = last_returned:match('^(.-):(.*)$')
  if redis.call('ZREM', keys.shards_to_do(set), shard) == 1 then
    sets.put_back(set, shard, failure)
  elseif sets.history(set, shard) then
    sets.record_return(set, shard, failure)
  end
end

states.register('shards', function(dependency)
  return sets.state(dependency.id)
end)

hooks.on('attempt_ended', function(job, attempt)
  local failure
  if not (schema.BLAMELESS[attempt.cause] or attempt.node_fault) then
    failure = 'Job ' .. job.id .. ' ended while it held it: ' .. attempt.detail
  end
  sets.release_holder(attempt.token, failure)
  local last_returned = redis.call('HGET', keys.last_returned_shards(), attempt.token)
  if last_returned then
    redis.call('HDEL', keys.last_returned_shards(), attempt.token)
    if failure and attempt.cause ~= 'lost' then
      charge(last_returned, failure)
    end
  end
end)
