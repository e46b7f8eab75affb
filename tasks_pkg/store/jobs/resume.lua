-- Queues a stopped or failed job again, with fresh budgets.
-- Returns 'ok', 'missing', or the status of a job that is created, stopping or completed.
local admission = require('store.lifecycle.admission')
local call = require('store.scripting.call')
local hooks = require('store.lifecycle.hooks')
local records = require('store.jobs.records')

local args = ...

local job = records.load(args.job)
if not job then
  return 'missing'
elseif call.was_applied(args.request_id) or job.status == 'queued' or job.status == 'running' then
  return 'ok'
elseif job.status ~= 'stopped' and job.status ~= 'failed' then
  return job.status
end
call.mark_applied(args.request_id)
if job.after then
  hooks.fire('inputs_changed', job)
end
admission.enqueue(job)
records.save(job)
return 'ok'
