-- Removes a job and all that it wrote.
local ending = require('store.lifecycle.ending')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')
local refcounts = require('store.outputs.refcounts')
local status = require('store.lifecycle.status')

local removal = {}

function removal.remove(job)
  -- An unfinished job is stopped first, so that whoever waits for it wakes up.
  ending.abandon_attempt(job, 'stopped', 'It was deleted.')
  if not records.is_final(job) then
    status.set(job, 'stopped', 'stopped', 'It was deleted.')
  end
  hooks.fire('deleted', job)
  outputs.free(job)
  for _, attempt in ipairs(job.attempts or {}) do
    outputs.free_log(attempt.token)
  end
  if refcounts.release('template', job.template) then
    redis.call('HDEL', keys.spec_templates(), job.template)
  end
  redis.call('ZREM', keys.ids(), job.id)
  redis.call('ZREM', keys.by_status(job.status), job.id)
  for _, index in ipairs(records.indexes(job)) do
    redis.call('ZREM', index, job.id)
  end
  redis.call('UNLINK', keys.job(job.id))
end

return removal
