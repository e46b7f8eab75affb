-- Queues stopped or failed jobs again, with fresh budgets.
-- Returns what `requests.apply` does. It refuses a job that is created, stopping or completed.
local admission = require('store.lifecycle.admission')
local hooks = require('store.lifecycle.hooks')
local records = require('store.jobs.records')
local requests = require('store.jobs.requests')
local tickets = require('celery_bridge.tickets')

local args = ...

return requests.apply(args.request_id, args.jobs, function(job)
  if job.status == 'queued' or job.status == 'running' then
    return nil
  elseif job.status ~= 'stopped' and job.status ~= 'failed' then
    return requests.wrong_state(job)
  elseif tickets.is_blocked(job.queue) then
    return { 'blocked', job.queue }
  end
  if job.after then
    hooks.fire('inputs_changed', job)
  end
  admission.enqueue(job)
  records.save(job)
end)
