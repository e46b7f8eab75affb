-- Queues stopped or failed jobs again, with fresh retries.
-- Returns what `requests.apply` does. It refuses a job that is created, stopping or completed,
-- and one that is queued or running and was to move to another queue.
local admission = require('store.lifecycle.admission')
local hooks = require('store.lifecycle.hooks')
local records = require('store.jobs.records')
local requests = require('store.jobs.requests')
local tickets = require('celery_bridge.tickets')

local args = ...

return requests.apply(args.request_id, args.jobs, function(job)
  local queue = args.queue or job.queue
  if (job.status == 'queued' or job.status == 'running') and queue == job.queue then
    return nil
  elseif job.status ~= 'stopped' and job.status ~= 'failed' then
    return requests.wrong_state(job)
  elseif tickets.is_blocked(queue) then
    return { 'blocked', queue }
  end
  records.move(job, queue)
  if job.after then
    hooks.fire('inputs_changed', job)
  end
  admission.enqueue(job)
  records.save(job)
end)
