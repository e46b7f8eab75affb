-- The one way to change a job's status. The caller saves the job afterwards.
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')

local status = {}

function status.set(job, new_status, cause, detail)
  local previous = job.status
  if previous then
    redis.call('ZREM', keys.by_status(previous), job.id)
    queueing.withdraw(job)
  end
  job.status, job.cause, job.detail = new_status, cause, detail
  redis.call('ZADD', keys.by_status(new_status), job.seq, job.id)
  if previous and (records.is_final(job) or new_status == 'created') then
    hooks.fire('no_longer_in_flight', job)
  end
  hooks.fire('status_changed', job, previous)
end

-- Stops a queued job if someone outside Jobyard has asked for that, and returns whether it did.
function status.obey_stop_order(job)
  local order = hooks.ask('stop_order', job)
  if order then
    status.set(job, 'stopped', order.cause, order.detail)
  end
  return order ~= nil
end

return status
