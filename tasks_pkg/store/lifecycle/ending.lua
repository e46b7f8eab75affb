-- How an attempt ends, and what follows from each cause.
local admission = require('store.lifecycle.admission')
local call = require('store.scripting.call')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')
local status = require('store.lifecycle.status')

local ending = {}

local MAX_LOST_ATTEMPTS = 3
local MAX_OOM_ATTEMPTS = 3
local MAX_BACKOFF_SECONDS = 60

-- Makes the worker of the job's last attempt send a heartbeat now, whose reply has its orders.
function ending.wake_worker(job)
  redis.call('PUBLISH', keys.worker(records.last_attempt(job).worker_id), job.id)
end

-- Closes the open attempt, and leaves the job's status to the caller.
local function close_attempt(job, cause, detail)
  local attempt = records.last_attempt(job)
  if not attempt.reported then
    -- Its worker may have uploaded files that it never committed.
    redis.call('ZADD', keys.orphaned_uploads(), call.now, job.id .. '/' .. attempt.token)
  end
  attempt.ended, attempt.cause = call.now, cause
  if cause ~= 'completed' then
    attempt.detail = detail
  end
  job.stop, job.lease = nil, nil
  redis.call('SREM', keys.worker_jobs(attempt.worker_id), job.id)
  redis.call('ZREM', keys.leases(), job.id)
  redis.call('ZREM', keys.deadlines(), job.id)
  hooks.fire('attempt_ended', job, attempt)
end

-- Returns the {cause, detail} of any stop that has been asked for, in Jobyard or outside it.
function ending.stop_order(job)
  return job.stop or hooks.ask('stop_order', job)
end

-- Counts an attempt against the limit for its cause.
-- Returns the seconds until the next attempt, or nil if there is to be none.
local function spend_retry(job, cause)
  if cause == 'timeout' then
    return nil
  elseif cause == 'shutdown' or records.last_attempt(job).node_fault then
    return 0
  elseif cause == 'lost' then
    job.lost_count = (job.lost_count or 0) + 1
    return job.lost_count < MAX_LOST_ATTEMPTS and 0 or nil
  elseif cause == 'out_of_memory' then
    job.oom_count = (job.oom_count or 0) + 1
    return job.oom_count < MAX_OOM_ATTEMPTS and 0 or nil
  end
  job.errors = (job.errors or 0) + 1
  return job.errors <= job.retries and math.min(2 ^ (job.errors - 1), MAX_BACKOFF_SECONDS) or nil
end

local function retry_or_fail(job, cause, detail)
  local delay = spend_retry(job, cause)
  status.set(job, delay and 'queued' or 'failed', cause, detail)
  if delay == 0 then
    admission.admit(job, { keep_place = true })
  elseif delay then
    admission.back_off(job, delay)
  end
end

-- Closes the open attempt and moves the job on. A stop overrides every other cause, even success.
function ending.end_attempt(job, cause, detail)
  local order = ending.stop_order(job)
  if order then
    cause, detail = order.cause, order.detail
  end
  close_attempt(job, cause, detail)
  if order then
    status.set(job, 'stopped', cause, detail)
  elseif cause == 'completed' then
    status.set(job, 'completed', cause, detail)
  elseif records.last_attempt(job).in_terminal then
    -- A job that its user was watching must not go on somewhere else.
    status.set(job, cause == 'lost' and 'stopped' or 'failed', cause, detail)
  else
    retry_or_fail(job, cause, detail)
  end
end

-- Stops a job, or orders its worker to. A second order can only bring the kill nearer.
function ending.stop(job, cause, detail, grace)
  if records.is_active(job) then
    if not job.stop then
      job.stop = { cause = cause, detail = detail, kill_at = call.now + (grace or job.grace) }
    elseif grace then
      job.stop.kill_at = math.min(job.stop.kill_at, call.now + grace)
    end
    if job.status == 'running' then
      status.set(job, 'stopping', cause, detail)
    end
    ending.wake_worker(job)
  elseif not records.is_final(job) then
    status.set(job, 'stopped', cause, detail)
  elseif job.cause == 'dependency' then
    -- The stop is now the user's, so resuming the dependency does not bring this job back.
    job.cause, job.detail = cause, detail
  end
end

-- Closes any open attempt without waiting for its worker, which then kills the processes.
function ending.abandon_attempt(job, cause, detail)
  if records.is_active(job) then
    ending.wake_worker(job)
    close_attempt(job, cause, detail)
  end
end

-- Makes a job a draft again. Its attempts and their logs stay.
function ending.reset(job, detail)
  ending.abandon_attempt(job, 'reset', detail)
  hooks.fire('reset', job)
  outputs.free(job)
  if job.status ~= 'created' then
    status.set(job, 'created', 'reset', detail)
  end
  admission.renew_retries(job)
end

return ending
