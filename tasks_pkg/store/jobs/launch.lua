-- Queues drafts.
-- Returns what `requests.apply` does. It refuses a job that is not a draft.
local admission = require('store.lifecycle.admission')
local records = require('store.jobs.records')
local requests = require('store.jobs.requests')
local tickets = require('celery_bridge.tickets')

local args = ...

return requests.apply(args.request_id, args.jobs, function(job)
  local queue = args.queue or job.queue
  if job.status ~= 'created' then
    return requests.wrong_state(job)
  elseif tickets.is_blocked(queue) then
    return { 'blocked', queue }
  end
  records.move(job, queue)
  admission.enqueue(job, args.decisions[job.id])
  records.save(job)
end)
