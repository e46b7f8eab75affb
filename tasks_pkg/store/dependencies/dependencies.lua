-- Whether what a job depends on has completed, and what follows when that changes.
local admission = require('store.lifecycle.admission')
local backlog = require('store.backlog.backlog')
local keys = require('store.keys')
local records = require('store.jobs.records')
local schema = require('store.schema')
local states = require('store.dependencies.states')
local watches = require('store.dependencies.watches')

local dependencies = {}

-- Returns the dependency that keeps a job from running, and its state, or nil if none does.
-- One that did not complete is preferred to one that has yet to end.
function dependencies.blocking(job)
  if not job.after then
    return nil
  end
  local state_of, awaited = states.of(job.after), nil
  for _, dependency in ipairs(job.after) do
    local state = state_of[dependency.id]
    if state == 'waiting' then
      awaited = awaited or dependency
    elseif state ~= 'completed' and not job.always then
      return dependency, state
    end
  end
  return awaited, awaited and 'waiting'
end

-- Holds, stops or releases a job, as the states of its dependencies now require.
function dependencies.reconsider(job)
  if job.status == 'queued' then
    if job.hold == 'dependency' or dependencies.blocking(job) then
      admission.reconsider(job)
    end
  elseif job.status == 'stopped' and job.cause == 'dependency' then
    local dependency, state = dependencies.blocking(job)
    if state == nil or state == 'waiting' then
      admission.enqueue(job)
      records.save(job)
    else
      watches.set(job, dependency, state)
    end
  else
    watches.set(job)
  end
end

backlog.register('dependents', function(id, cursor)
  local index = keys.dependents(id)
  return backlog.walk(index, cursor, function(dependent)
    if not watches.rule_out(dependent, id) then
      records.visit(dependent, dependencies.reconsider, index)
    end
  end)
end)

-- Schedules a check of the jobs that depend on `id`. A claim that comes sooner checks for itself.
function dependencies.notify(id)
  if redis.call('EXISTS', keys.dependents(id)) == 1 then
    backlog.add('dependents', id)
  end
end

-- Returns whether a change of status matters to dependents: the job has ended, or starts over.
function dependencies.are_affected(job, previous)
  return previous ~= nil and (schema.FINAL[previous] or records.is_final(job))
end

return dependencies
