-- Removes a job and all that it wrote.
local budget = require('store.scripting.budget')
local ending = require('store.lifecycle.ending')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')
local refcounts = require('store.outputs.refcounts')
local schema = require('store.schema')
local status = require('store.lifecycle.status')

local removal = {}

local function free_what_it_shares(job)
  outputs.free(job)
  for _, attempt in ipairs(job.attempts or {}) do
    outputs.free_log(attempt.token)
  end
  if refcounts.release('template', job.template) then
    redis.call('HDEL', keys.spec_templates(), job.template)
  end
end

local function remove_record(id, indexes)
  budget.spend(1)
  for _, index in ipairs(indexes) do
    redis.call('ZREM', index, id)
  end
  redis.call('ZREM', keys.ids(), id)
  redis.call('HDEL', keys.damaged(), id)
  redis.call('UNLINK', keys.job(id))
end

function removal.remove(job)
  -- A delete by Jobyard 0.1 could fail after it had freed what the job shares and left this index.
  local is_half_deleted = not redis.call('ZSCORE', keys.by_status(job.status), job.id)
  -- An unfinished job is stopped first, so that whoever waits for it wakes up.
  ending.abandon_attempt(job, 'stopped', 'It was deleted.')
  if not records.is_final(job) then
    status.set(job, 'stopped', 'stopped', 'It was deleted.')
  end
  hooks.fire('deleted', job)
  if not is_half_deleted then
    free_what_it_shares(job)
  end
  redis.call('ZREM', keys.by_status(job.status), job.id)
  remove_record(job.id, records.indexes(job))
end

-- Removes a record that cannot be loaded. What it wrote stays, since nothing says where that is.
function removal.remove_unreadable(id)
  hooks.fire('unreadable_deleted', id)
  for _, worker_id in ipairs(redis.call('ZRANGE', keys.workers(), 0, -1)) do
    redis.call('SREM', keys.worker_jobs(worker_id), id)
  end
  local indexes = { keys.jobs(), keys.leases(), keys.deadlines() }
  for name in pairs(schema.FINAL) do
    table.insert(indexes, keys.by_status(name))
  end
  remove_record(id, indexes)
end

return removal
