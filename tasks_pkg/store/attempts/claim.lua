-- Opens an attempt for the worker that has a job's current ticket. With no ticket it takes a draft.
-- Returns {'claimed', record}, or {'look_up', record} if the worker must first look in the cache
-- and call again with its decision. Returns {} for a stale ticket, or a job that must not run now.
local admission = require('store.lifecycle.admission')
local call = require('store.scripting.call')
local capabilities = require('store.workers.capabilities')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local schema = require('store.schema')
local status = require('store.lifecycle.status')

local args = ...

-- Returns whether a fault of its node ended an attempt before it stored any file or metric.
-- Such an attempt must not count towards the job's running time, or towards what it has read.
local function has_left_nothing(job, attempt)
  return attempt.node_fault
    and job.output == attempt.token
    and redis.call('EXISTS', keys.files(job.output), keys.metrics(job.output)) == 0
end

local function open_attempt(job)
  local previous = records.last_attempt(job)
  if previous and (schema.SPOILS_OUTPUT[previous.cause] or has_left_nothing(job, previous)) then
    outputs.free(job)
  end
  job.output = job.output or args.token
  if previous then
    redis.call('HDEL', keys.output(job.output), 'traceback', 'exception')
  end
  job.attempts = job.attempts or {}
  local attempt = {
    number = #job.attempts + 1,
    token = args.token,
    output = job.output,
    started = call.now,
    worker_id = args.worker_id,
    worker = args.worker_name,
    in_terminal = not args.ticket or nil,
  }
  table.insert(job.attempts, attempt)
  job.lease = args.lease
  redis.call('ZADD', keys.leases(), call.now + job.lease, job.id)
  redis.call('SADD', keys.worker_jobs(args.worker_id), job.id)
  hooks.fire('claimed', job, attempt)
  status.set(job, 'running')
end

local job = records.load(args.job)
if job and records.is_owned(job, args.token) then
  return { 'claimed', records.read(job.id, job) } -- The first reply was lost.
elseif not job or job.ticket ~= args.ticket then
  return {}
end

local context = { decision = args.decision, claimant = args.worker_id, queues = args.queues }
local is_supported = capabilities.cover(args.supports, job)
if not args.ticket then
  if job.status ~= 'created' or not is_supported or hooks.ask('blocks_draft', job) then
    return {}
  end
elseif not is_supported then
  queueing.dispatch(job, true)
  records.save(job)
  return {}
elseif not args.decision and hooks.ask('needs_decision', job) then
  return { 'look_up', records.read(job.id, job) }
elseif status.obey_stop_order(job) or admission.keep_back(job, context) then
  records.save(job)
  return {}
end

open_attempt(job)
records.save(job)
return { 'claimed', records.read(job.id, job) }
