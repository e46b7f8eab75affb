-- A job with a resource request gets no ticket on its queue. It waits until a worker reserves the
-- resources for it, and its ticket then goes to that worker alone.
local admission = require('store.lifecycle.admission')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local reservations = require('store.resources.reservations')
local wait_lists = require('store.resources.wait_lists')

-- An owner's jobs with equal requests share a wait list, so a worker need read only the first.
local function wait_list_of(job)
  -- "auto" stands for the peaks of the job's own batch.
  local batch = job.request:find('auto') and job.batch or ''
  return table.concat(
    { 'resources', job.queue, job.priority, job.request, job.route or batch, records.owner(job) },
    ':'
  )
end

local function raise_batch_peak(batch, name, peak)
  if (peak or 0) > tonumber(redis.call('HGET', keys.batch(batch), name) or 0) then
    redis.call('HSET', keys.batch(batch), name, peak)
  end
end

hooks.on('takes_over_dispatch', function(job)
  if not job.request then
    return false
  end
  wait_lists.join(job, wait_list_of(job))
  return true
end)

hooks.on('withdrawn', function(job)
  if job.reservation then
    reservations.drop(job)
  elseif job.hold == 'resources' and redis.call('EXISTS', keys.wait_list(job.wait_list)) == 0 then
    redis.call('SREM', keys.resource_wait_lists(job.queue), job.wait_list)
  end
  job.request = wait_lists.own_request(job)
end)

-- The reservation passes from the ticket to the attempt.
hooks.on('claimed', function(job, attempt)
  if job.reservation then
    redis.call('ZREM', keys.unclaimed_reservations(), job.id)
  end
  attempt.holding, job.reservation, job.passes = job.reservation, nil, nil
end)

hooks.on('reported', function(job, report)
  if job.batch and job.original_request and report.cause == 'completed' then
    raise_batch_peak(job.batch, 'peak', report.peak)
    raise_batch_peak(job.batch, 'gpu_peak', report.gpu_peak)
  end
  job.request = report.next_request or job.request
  job.gpu_boost = report.gpu_boost or job.gpu_boost
end)

hooks.on('attempt_ended', reservations.drop)

hooks.on('reset', function(job)
  job.request, job.gpu_boost = job.original_request, nil
end)

-- A worker reserved resources for these jobs, and then died or found its slots taken.
hooks.on('time_passed', function()
  admission.visit_due(keys.unclaimed_reservations(), function(job)
    queueing.dispatch(job, true)
    records.save(job)
  end)
end)

hooks.on('unreadable_deleted', function(id)
  for _, node in ipairs(redis.call('HKEYS', keys.node_versions())) do
    reservations.drop({ id = id, node = node })
  end
end)
