-- Adds each change of status to the event streams, and wakes the clients that wait for the job.
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local records = require('store.jobs.records')

local EVENTS_KEPT = 100000
local EVENTS_KEPT_PER_MEMBER = 10

local woken_batches = {}

local function append(stream, max_length, job)
  local cause, elapsed = job.cause or '', tostring(records.elapsed(job))
  local event = { 'job', job.id, 'status', job.status, 'cause', cause, 'elapsed', elapsed }
  redis.call('XADD', stream, 'MAXLEN', '~', max_length, '*', unpack(event))
end

hooks.on('status_changed', function(job, previous)
  append(keys.events(), EVENTS_KEPT, job)
  if previous then
    redis.call('PUBLISH', keys.updates(job.id), job.status)
  end
  if job.batch then
    local max_length = EVENTS_KEPT + EVENTS_KEPT_PER_MEMBER * (job.batch_size or 0)
    append(keys.batch_events(job.batch), max_length, job)
    if not woken_batches[job.batch] then
      woken_batches[job.batch] = true
      redis.call('PUBLISH', keys.updates(job.batch), job.status)
    end
  end
end)

hooks.on('deleted', function(job)
  redis.call('PUBLISH', keys.updates(job.id), 'deleted')
end)
