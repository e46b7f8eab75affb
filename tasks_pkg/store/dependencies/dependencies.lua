-- Whether what a job depends on has completed, and what follows when that changes.
-- A dependency's state is 'waiting', 'completed', or how it did not complete, such as 'failed'.
local admission = require('store.lifecycle.admission')
local call = require('store.scripting.call')
local keys = require('store.keys')
local records = require('store.jobs.records')
local schema = require('store.schema')

local dependencies = {}

local state_readers = {}

-- Lets jobs depend on a kind of thing. `read_state` takes a Dependency of model/spec.py.
function dependencies.register(kind, read_state)
  state_readers[kind] = read_state
end

-- Returns the dependency that keeps a job from running, and its state, or nil if none does.
-- One that did not complete is preferred to one that has yet to end.
function dependencies.blocking(job)
  local awaited
  for _, dependency in ipairs(job.after or {}) do
    local state = state_readers[dependency.kind](dependency)
    if state == 'waiting' then
      awaited = awaited or dependency
    elseif state ~= 'completed' and not job.always then
      return dependency, state
    end
  end
  return awaited, awaited and 'waiting'
end

local function reconsider(job)
  if job.status == 'queued' then
    if job.hold == 'dependency' or dependencies.blocking(job) then
      admission.reconsider(job)
    end
  elseif job.status == 'stopped' and job.cause == 'dependency' then
    local _, state = dependencies.blocking(job)
    if state == nil or state == 'waiting' then
      admission.enqueue(job)
      records.save(job)
    end
  end
end

-- Has the jobs that depend on `id` looked at again, once the script is done.
function dependencies.notify(id)
  call.defer(function()
    for _, dependent in ipairs(redis.call('ZRANGE', keys.dependents(id), 0, -1)) do
      reconsider(records.load(dependent))
    end
  end)
end

-- Returns whether a change of status matters to dependents: the job has ended, or starts over.
function dependencies.are_affected(job, previous)
  return previous ~= nil and (schema.FINAL[previous] or records.is_final(job))
end

return dependencies
