-- Gives jobs another priority or queue. A queued one goes to the back of its new line.
-- Returns what `requests.apply` does. It refuses a job that is running or has completed.
local admission = require('store.lifecycle.admission')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local requests = require('store.jobs.requests')
local tickets = require('celery_bridge.tickets')

local args = ...

return requests.apply(args.request_id, args.jobs, function(job)
  local queue, priority = args.queue or job.queue, args.priority or job.priority
  if queue == job.queue and priority == job.priority then
    return nil
  elseif records.is_active(job) or job.status == 'completed' then
    return requests.wrong_state(job)
  elseif tickets.is_blocked(queue) then
    return { 'blocked', queue }
  end
  local is_in_line = job.status == 'queued' and job.hold ~= 'backoff' and job.hold ~= 'dependency'
  if is_in_line then
    queueing.recall(job)
    hooks.fire('no_longer_in_flight', job) -- Identical jobs need no longer wait for it.
  end
  records.move(job, queue)
  job.priority = priority
  if is_in_line then
    admission.reconsider(job)
  else
    records.save(job)
  end
  redis.call('PUBLISH', keys.updates(job.id), 'moved')
end)
