-- What each job holds of the pool, from its reservation or its claim to the end of its attempt.
-- It is kept apart from the job's record, so that it can be given back even if that has gone.
local keys = require('store.keys')
local records = require('store.jobs.records')
local standings = require('store.sharing.standings')

local holdings = {}

holdings.ONE_SLOT = { slots = 1 }

function holdings.release(id)
  local text = redis.call('HGET', keys.holdings(), id)
  if not text then
    return
  end
  local holding = cjson.decode(text)
  standings.count(holding, -1)
  redis.call('HDEL', keys.holdings(), id)
  if holding.preemptible then
    redis.call('SREM', keys.preemptible(), id)
  end
end

-- `amounts` is an Amounts of model/pool/owners.py.
function holdings.set(job, amounts)
  local holding = { owner = records.owner(job), amounts = amounts, preemptible = job.preemptible }
  local text = cjson.encode(holding)
  if redis.call('HSETNX', keys.holdings(), job.id, text) == 0 then
    holdings.release(job.id)
    redis.call('HSET', keys.holdings(), job.id, text)
  end
  standings.count(holding, 1)
  if job.preemptible then
    redis.call('SADD', keys.preemptible(), job.id)
  end
end

-- Returns whether the job's owner has got more since their standing had this version, if any.
function holdings.have_grown(job, version)
  return version ~= nil and standings.of(records.owner(job)).version ~= version
end

return holdings
