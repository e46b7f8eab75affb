-- Spares a job with many dependencies from being loaded and checked each time that one changes.
-- Beside its state, such a job has a watch: the one dependency that blocks it. Most news of the
-- others cannot matter while that one stays as it is. Dependencies are listed by their random ids,
-- so in whatever order N of them end, the watch moves only about ln(N) times.
local budget = require('store.scripting.budget')
local keys = require('store.keys')
local schema = require('store.schema')
local states = require('store.dependencies.states')

local watches = {}

local FIELD = 'watch'

local function has_many(job)
  return job.after and #job.after > schema.MANY_DEPENDENCIES
end

-- With no `dependency`, this notes that no news can change the job while it has its status.
function watches.set(job, dependency, state)
  if has_many(job) then
    local watch = { status = job.status, always = job.always, on = dependency, state = state }
    redis.call('HSET', keys.job(job.id), FIELD, cjson.encode(watch))
  end
end

function watches.clear(job)
  if has_many(job) then
    redis.call('HDEL', keys.job(job.id), FIELD)
  end
end

-- Returns whether a job's watch shows that a change of `changed_id` leaves it as it is.
function watches.rule_out(job_id, changed_id)
  local text = redis.call('HGET', keys.job(job_id), FIELD)
  local watch = text and cjson.decode(text)
  budget.spend_on_commands(2)
  -- Jobyard 0.1 changes a status and leaves the watch.
  if not watch or not redis.call('ZSCORE', keys.by_status(watch.status), job_id) then
    return false
  elseif not watch.on then
    return true
  elseif states.of_one(watch.on) ~= watch.state then
    return false
  elseif watch.state ~= 'waiting' or watch.always then
    return true
  end
  -- A batch or a set of shards counts as a deleted job here, and so is never ruled out.
  local news = states.of_one({ kind = 'job', id = changed_id })
  return news == 'waiting' or news == 'completed'
end

return watches
