-- Reads the states of what jobs depend on.
-- A dependency's state is 'waiting', 'completed', or how it did not complete, such as 'failed'.
local budget = require('store.scripting.budget')
local keys = require('store.keys')

local states = {}

local JOBS_AT_ONCE = 1000

local readers = {}

-- Lets jobs depend on a kind of thing other than a job. `read` takes a Dependency of model/spec.py.
function states.register(kind, read)
  readers[kind] = read
end

-- Records `state` in `found` for each of `ids` that is in an index, and returns the others.
local function classify(ids, index, state, found)
  if #ids == 0 or redis.call('EXISTS', index) == 0 then
    return ids
  end
  local others = {}
  for position, score in ipairs(redis.call('ZMSCORE', index, unpack(ids))) do
    if score then
      found[ids[position]] = state
    else
      others[#others + 1] = ids[position]
    end
  end
  budget.spend_on_commands(2 + #ids / 4)
  return others
end

-- Adds the states of jobs to `found`. The indexes give them far more cheaply than the records would.
local function read_jobs(ids, found)
  for _, status in ipairs({ 'completed', 'failed', 'stopped' }) do
    ids = classify(ids, keys.by_status(status), status, found)
  end
  for _, id in ipairs(classify(ids, keys.ids(), 'waiting', found)) do
    found[id] = 'deleted'
  end
end

-- Returns the states of some dependencies, by their ids.
function states.of(dependencies)
  local found, jobs = {}, {}
  for _, dependency in ipairs(dependencies) do
    if dependency.kind ~= 'job' then
      found[dependency.id] = readers[dependency.kind](dependency)
    elseif #jobs == JOBS_AT_ONCE then
      read_jobs(jobs, found)
      jobs = { dependency.id }
    else
      jobs[#jobs + 1] = dependency.id
    end
  end
  read_jobs(jobs, found)
  return found
end

function states.of_one(dependency)
  return states.of({ dependency })[dependency.id]
end

return states
