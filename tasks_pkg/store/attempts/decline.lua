-- Puts a job back at the front of its queue, for a worker that got its ticket but takes no more
-- jobs. A stale ticket has no effect.
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local status = require('store.lifecycle.status')

local args = ...

local job = records.load(args.job)
if job and job.ticket == args.ticket then
  if not status.obey_stop_order(job) then
    queueing.dispatch(job, true)
  end
  records.save(job)
end
