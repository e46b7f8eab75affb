-- Holds a job until what it depends on has completed, and stops it if that does not complete.
local dependencies = require('store.dependencies.dependencies')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local status = require('store.lifecycle.status')

dependencies.register('job', function(dependency)
  local job = records.load(dependency.id)
  if not job then
    return 'deleted'
  end
  return records.is_final(job) and job.status or 'waiting'
end)

hooks.on('submitted', function(job)
  for _, dependency in ipairs(job.after or {}) do
    redis.call('ZADD', keys.dependents(dependency.id), job.seq, job.id)
  end
end)

hooks.on('keeps_back', function(job)
  local dependency, state = dependencies.blocking(job)
  if not dependency then
    return false
  end
  local name = dependency.kind .. ' ' .. dependency.id
  if state == 'waiting' then
    queueing.hold(job, 'dependency')
    job.awaited = name
  else
    local how = state == 'failed' and 'failed' or 'was ' .. state
    status.set(job, 'stopped', 'dependency', 'It depends on ' .. name .. ', which ' .. how .. '.')
  end
  hooks.fire('inputs_changed', job)
  return true
end)

hooks.on('blocks_draft', dependencies.blocking)

hooks.on('status_changed', function(job, previous)
  if dependencies.are_affected(job, previous) then
    dependencies.notify(job.id)
  end
end)

hooks.on('deleted', function(job)
  for _, dependency in ipairs(job.after or {}) do
    redis.call('ZREM', keys.dependents(dependency.id), job.id)
  end
  dependencies.notify(job.id)
end)
