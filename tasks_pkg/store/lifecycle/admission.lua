-- Decides whether a queued job may be dispatched, and releases held jobs when that changes.
local backlog = require('store.backlog.backlog')
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local limits = require('store.lifecycle.limits')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local schema = require('store.schema')
local status = require('store.lifecycle.status')

local admission = {}

local BACKOFF = 'backoff'

-- Holds, completes or stops a queued job that must not run now, and returns whether it did.
-- `context` may have the cache's `decision`. At a claim it has the worker's id as `claimant`, and
-- its `queues`.
function admission.keep_back(job, context)
  return hooks.ask('keeps_back', job, context) or limits.try_hold(job)
end

-- Dispatches a queued job unless something keeps it back. `context` may also have `keep_place`.
function admission.admit(job, context)
  if not admission.keep_back(job, context) then
    queueing.dispatch(job, context.keep_place)
  end
end

-- Admits a held job whose reason to wait may be gone, and saves it.
function admission.reconsider(job, decision)
  if not status.obey_stop_order(job) then
    admission.admit(job, { decision = decision })
  end
  records.save(job)
end

function admission.renew_retries(job)
  job.errors, job.lost_count, job.oom_count = nil, nil, nil
end

-- Queues a job that was not queued, with fresh retries.
function admission.enqueue(job, decision)
  admission.renew_retries(job)
  status.set(job, 'queued')
  admission.admit(job, { decision = decision })
end

-- Holds a queued job until its next retry is due.
function admission.back_off(job, seconds)
  local due = call.now + seconds
  queueing.hold(job, 'backoff', BACKOFF, due)
  job.due = due
end

-- Schedules a task that admits a limited group's jobs, for as long as its limit allows.
function admission.release(wait_list)
  if redis.call('EXISTS', keys.wait_list(wait_list)) == 1 then
    backlog.add('group', wait_list)
  end
end

backlog.register('group', function(wait_list)
  local index = keys.wait_list(wait_list)
  local is_unfinished = backlog.walk(index, 0, function(id)
    if not limits.is_open(wait_list) then
      return false
    end
    records.visit(id, admission.reconsider, index)
  end)
  return is_unfinished and 0 -- Those that were admitted have left the list.
end)

-- Calls `action` with the ids whose time in a sorted set has come, as far as the budget allows.
function admission.for_each_due(index, action)
  local due = redis.call('ZRANGEBYSCORE', index, '-inf', call.now, 'LIMIT', 0, schema.BUDGET)
  budget.map(due, action)
end

-- Works as `for_each_due` does, but calls `action` with each loaded job.
function admission.visit_due(index, action)
  admission.for_each_due(index, function(id)
    records.visit(id, action, index)
  end)
end

-- Admits the jobs whose back-off is over, and fires the hook `time_passed`.
function admission.release_due()
  admission.visit_due(keys.wait_list(BACKOFF), admission.reconsider)
  hooks.fire('time_passed')
end

return admission
