-- Records new jobs, and queues those that are not drafts.
-- Returns 'ok' and the tasks that were left in the backlog. With nothing written, it returns 'taken'
-- if another job has one of the ids, or 'blocked' and the queue if that cannot take tickets.
local admission = require('store.lifecycle.admission')
local backlog = require('store.backlog.backlog')
local call = require('store.scripting.call')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local records = require('store.jobs.records')
local refcounts = require('store.outputs.refcounts')
local status = require('store.lifecycle.status')
local tickets = require('celery_bridge.tickets')

local args = ...

local unrecorded = {}
for _, submitted in ipairs(args.jobs) do
  local existing = redis.call('HGET', keys.job(submitted.state.id), 'spec')
  if not submitted.draft and tickets.is_blocked(submitted.state.queue) then
    return { 'blocked', submitted.state.queue }
  elseif not existing then
    table.insert(unrecorded, submitted)
  elseif existing ~= submitted.overrides then
    return { 'taken' }
  end
end

local function store_template(name)
  local text = args.templates[name]
  args.templates[name] = nil -- Later jobs of this call find it stored.
  if not text or redis.call('HSETNX', keys.spec_templates(), name, text) == 0 then
    refcounts.share('template', name)
  end
end

for _, submitted in ipairs(unrecorded) do
  local job = records.new(submitted.state)
  job.created, job.seq, job.ticket_count = call.now, redis.call('INCR', keys.sequence()), 0
  redis.call('HSET', keys.job(job.id), 'spec', submitted.overrides)
  store_template(job.template)
  redis.call('ZADD', keys.ids(), 0, job.id)
  for _, index in ipairs(records.indexes(job)) do
    redis.call('ZADD', index, job.seq, job.id)
  end
  hooks.fire('submitted', job)
  if submitted.draft then
    status.set(job, 'created')
  elseif not hooks.ask('completes_at_submission', job, submitted.decision) then
    admission.enqueue(job, submitted.decision)
  end
  records.save(job)
end
return { 'ok', backlog.work() }
