-- Shows a job to Celery's clients and to Flower, through the formats in celery_bridge.
local backend = require('celery_bridge.backend')
local call = require('store.scripting.call')
local events = require('celery_bridge.events')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')

local mirror = {}

local LARGEST_COPIED_RESULT = 2000

local function traceback_of(job)
  return job.status == 'failed' and outputs.get_field(job, 'traceback') or nil
end

-- Each hit would store another copy of a large result, so it gets a description of that instead.
local function result_of(job)
  local size = job.source and redis.call('HSTRLEN', keys.output(job.output), 'json') or 0
  if size <= LARGEST_COPIED_RESULT then
    return outputs.get_field(job, 'json')
  end
  local description = '<the result of job %s, from the cache: %d bytes of JSON>'
  return cjson.encode(description:format(job.source.id, size))
end

function mirror.write_entry(job)
  backend.write({
    id = job.id,
    status = job.status,
    detail = job.detail,
    result_json = job.status == 'completed' and result_of(job) or nil,
    traceback = traceback_of(job),
    date_done = records.is_final(job) and call.date or nil,
  })
end

local function is_alive(worker_id)
  return tonumber(redis.call('ZSCORE', keys.workers(), worker_id) or 0) > call.now
end

-- Takes the options `steps_back`, for a job that returns to the queue or becomes a draft, and
-- `from_start`, for a listener that has missed the start of an attempt that has ended.
function mirror.announce(job, options)
  local task = {
    id = job.id,
    name = job.name,
    owner = job.owner,
    label = job.label,
    queue = job.queue,
    status = job.status,
    detail = job.detail,
    traceback = traceback_of(job),
    retries = 0,
    runtime = 0,
  }
  local attempt = records.last_attempt(job)
  if attempt then
    task.retries = attempt.number - 1
    -- An event in a dead worker's name would make Flower show that worker as alive.
    if records.is_active(job) or is_alive(attempt.worker_id) then
      task.worker = attempt.worker
    end
    if records.is_active(job) or (options.from_start and records.is_final(job)) then
      task.started = attempt.started
    end
    if attempt.ended and not job.source then
      task.runtime = attempt.ended - attempt.started
    end
  end
  events.announce(call, task, options.steps_back)
end

return mirror
