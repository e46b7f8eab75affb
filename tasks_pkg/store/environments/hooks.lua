-- Spares the rest of a batch what one of its jobs has found out: that no node has a package, so
-- that the submitter's environment must be built, or that no node can build an environment.
local call = require('store.scripting.call')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local records = require('store.jobs.records')
local status = require('store.lifecycle.status')

-- These are fields of a batch.
local FALLS_BACK = 'falls_back'
local FAILED_BUILD = 'failed_build'

local function batch_falls_back(job)
  return job.batch and redis.call('HEXISTS', keys.batch(job.batch), FALLS_BACK) == 1
end

-- Returns text that is equal for jobs which need the same build, and can go to the same workers.
local function build_of(job)
  local is_fallback = job.falls_back_for ~= nil
  return cjson.encode({
    job.environment_digest or '',
    job.queue,
    job.original_request or '',
    is_fallback,
  })
end

local function failed_build(job)
  local text = job.batch and redis.call('HGET', keys.batch(job.batch), FAILED_BUILD)
  return text and cjson.decode(text)
end

hooks.on('reported', function(job, report)
  records.last_attempt(job).failed_build = report.failed_build or nil
  if report.fallback then
    job.falls_back_for, job.requires = report.lack, report.fallback.requires
    job.request, job.original_request = report.fallback.request, report.fallback.original_request
    if job.batch and not failed_build(job) then
      redis.call('HSET', keys.batch(job.batch), FALLS_BACK, 1)
    end
  elseif report.node_fault and not (job.falls_back_for or job.follows_batch) then
    if batch_falls_back(job) then
      report.lack = nil -- Its next attempt builds its environment, so it need avoid no worker.
    end
  end
end)

hooks.on('claimed', function(job)
  job.follows_batch = batch_falls_back(job) or nil
end)

hooks.on('status_changed', function(job, previous)
  if previous and job.status == 'queued' then
    job.requeued = call.now
  end
  if previous == 'failed' or (previous and job.status == 'created') then
    -- Whoever resumes or resets a job may have fixed the cause.
    job.falls_back_for = nil
    redis.call('HDEL', keys.batch(job.batch or ''), FALLS_BACK, FAILED_BUILD)
  elseif previous == 'stopped' then
    redis.call('HDEL', keys.batch(job.batch or ''), FAILED_BUILD)
  elseif job.batch and job.status == 'failed' and previous == 'running' then
    if records.last_attempt(job).failed_build then
      local failure = { build = build_of(job), detail = job.detail }
      redis.call('HSET', keys.batch(job.batch), FAILED_BUILD, cjson.encode(failure))
      redis.call('HDEL', keys.batch(job.batch), FALLS_BACK)
    end
  end
end)

hooks.on('keeps_back', function(job)
  local failure = failed_build(job)
  if not failure or failure.build ~= build_of(job) then
    return false
  end
  status.set(job, 'failed', 'not_started', failure.detail)
  return true
end)
