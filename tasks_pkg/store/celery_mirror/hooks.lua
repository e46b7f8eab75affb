-- Writes what Celery sees of a job in the same script as each change, so the two never disagree.
local backend = require('celery_bridge.backend')
local call = require('store.scripting.call')
local hooks = require('store.lifecycle.hooks')
local mirror = require('store.celery_mirror.mirror')
local records = require('store.jobs.records')

hooks.on('status_changed', function(job)
  mirror.write_entry(job)
  if job.status ~= 'stopping' then
    local is_unstarted = job.status == 'queued' or job.status == 'created'
    mirror.announce(job, { steps_back = is_unstarted and job.ticket_count > 0 })
  end
  if records.is_final(job) then
    -- A worker may remember the job's own id as revoked, so no later ticket may have that id.
    job.ticket_count = math.max(job.ticket_count, 1)
  end
end)

hooks.on('stop_order', function(job)
  return call.outside_signals and backend.stop_order(backend.read_state(job.id))
end)

hooks.on('attempt_ended', function(job)
  job.forgotten = nil
end)

hooks.on('deleted', function(job)
  backend.delete(job.id)
end)

hooks.on('unreadable_deleted', backend.delete)
