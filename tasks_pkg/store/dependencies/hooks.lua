-- Holds a job until what it depends on has completed, and stops it if that does not complete.
local dependencies = require('store.dependencies.dependencies')
local hooks = require('store.lifecycle.hooks')
local links = require('store.dependencies.links')
local queueing = require('store.lifecycle.queueing')
local status = require('store.lifecycle.status')
local watches = require('store.dependencies.watches')

hooks.on('submitted', links.add)

hooks.on('keeps_back', function(job)
  local dependency, state = dependencies.blocking(job)
  if not dependency then
    watches.clear(job)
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
  watches.set(job, dependency, state)
  hooks.fire('inputs_changed', job)
  return true
end)

hooks.on('blocks_draft', dependencies.blocking)

hooks.on('status_changed', function(job, previous)
  watches.clear(job)
  if dependencies.are_affected(job, previous) then
    dependencies.notify(job.id)
  end
end)

hooks.on('deleted', function(job)
  links.remove(job)
  dependencies.notify(job.id)
end)

hooks.on('unreadable_deleted', dependencies.notify)
