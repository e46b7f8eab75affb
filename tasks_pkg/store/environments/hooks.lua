-- Spares the rest of a batch what one of its jobs has found out: that no node has a package, so
-- that the submitter's environment must be built, or that no node can build an environment.
local call = require('store.scripting.call')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local records = require('store.jobs.records')
local schema = require('store.schema')
local status = require('store.lifecycle.status')

-- These are fields of a batch.
local FALLS_BACK = 'falls_back'
local FAILED_BUILD = 'failed_build'

local function batch_falls_back(job)
  return job.batch and redis.call('HEXISTS', keys.batch(job.batch), FALLS_BACK) == 1
end

hooks.on('reported', function(job, report)
  records.last_attempt(job).failed_build = report.failed_build or nil
  if report.falls_back then
    job.falls_back, job.requires = true, report.requires
    job.original_request = report.original_request
    if job.batch then
      redis.call('HSET', keys.batch(job.batch), FALLS_BACK, 1)
    end
  elseif report.node_fault and not job.falls_back and batch_falls_back(job) then
    report.lack = nil -- The job's next attempt will bring its packages, so no worker is to be avoided.
  end
end)

hooks.on('claimed', function(job)
  job.falls_back = job.falls_back or batch_falls_back(job) or nil
end)

hooks.on('status_changed', function(job, previous)
  if previous and job.status == 'queued' then
    job.requeued = call.now
  end
  if not job.batch then
    return
  elseif schema.FINAL[previous or ''] then
    -- Whoever resumes or resets a job may have fixed the cause.
    redis.call('HDEL', keys.batch(job.batch), FAILED_BUILD)
  elseif job.status == 'failed' and previous == 'running' then
    if records.last_attempt(job).failed_build then
      local failure =
        { environment = job.environment_digest, queue = job.queue, detail = job.detail }
      redis.call('HSET', keys.batch(job.batch), FAILED_BUILD, cjson.encode(failure))
    end
  end
end)

hooks.on('keeps_back', function(job)
  local text = job.batch and redis.call('HGET', keys.batch(job.batch), FAILED_BUILD)
  local failure = text and cjson.decode(text)
  if not failure or failure.environment ~= job.environment_digest or failure.queue ~= job.queue then
    return false
  end
  status.set(job, 'failed', 'not_started', failure.detail)
  return true
end)
