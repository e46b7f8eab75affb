-- Notes which workers lack something that a job needs, and takes the job off its shared queue.
-- Any worker may get a ticket from there. So the job waits as one that asks for resources does, and
-- each worker's allocator decides whether to take it, by the rules of scheduling/avoidance.py.
local hooks = require('store.lifecycle.hooks')
local lacks = require('store.avoidance.lacks')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local schema = require('store.schema')
local wait_lists = require('store.resources.wait_lists')

local function reroute(job)
  job.route = table.concat(job.avoids or {}, ',') .. '/' .. (job.batch or '')
  job.request = job.request or wait_lists.EMPTY_REQUEST
end

local function forget(job)
  job.avoids, job.route = nil, nil
  job.request = wait_lists.own_request(job)
end

hooks.on('reported', function(job, report)
  local worker_id = records.last_attempt(job).worker_id
  -- The cause 'lost' means that the node is unwell. That is temporary, so the batch ignores it.
  if report.lack and job.batch and report.cause ~= 'lost' then
    lacks.add(job.batch, worker_id, report.lack, not report.node_fault)
  end
  if report.fallback then
    forget(job) -- From now on its environment is built, as is that of its batch.
    lacks.forget(job.batch or '')
  elseif report.lack and report.node_fault then
    job.avoids = job.avoids or {}
    table.insert(job.avoids, worker_id)
    reroute(job)
  elseif schema.ERRORS[report.cause] and not report.node_fault then
    forget(job) -- A retry may go anywhere.
  end
end)

hooks.on('keeps_back', function(job, context)
  if job.route or not (job.batch and context.claimant) then
    return false
  end
  local lack = lacks.of(job.batch)[context.claimant]
  if not lack or lack.is_common then
    return false
  end
  reroute(job)
  queueing.dispatch(job, true)
  return true
end)

hooks.on('status_changed', function(job, previous)
  if job.route and (records.is_final(job) or job.status == 'created') then
    forget(job)
  end
  -- Whoever resumes or resets a job may have fixed the workers.
  if job.batch and schema.FINAL[previous or ''] then
    lacks.forget(job.batch)
  end
end)
