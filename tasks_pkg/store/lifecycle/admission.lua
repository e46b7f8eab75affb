-- Decides whether a queued job may be dispatched, and releases held jobs when that changes.
local call = require('store.scripting.call')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local limits = require('store.lifecycle.limits')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local status = require('store.lifecycle.status')

local admission = {}

local RELEASED_AT_ONCE = 1000
local BACKOFF = 'backoff'

-- Holds, completes or stops a queued job that must not run now, and returns whether it did.
-- `context` may have the cache's `decision`, and `claiming` if a worker is about to run the job.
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

function admission.renew_budgets(job)
  job.errors, job.lost_count, job.oom_count = nil, nil, nil
end

-- Queues a job that was not queued, with fresh budgets.
function admission.enqueue(job, decision)
  admission.renew_budgets(job)
  status.set(job, 'queued')
  admission.admit(job, { decision = decision })
end

-- Holds a queued job until its next retry is due.
function admission.back_off(job, seconds)
  local due = call.now + seconds
  queueing.hold(job, 'backoff', BACKOFF, due)
  job.due = due
end

-- Admits a limited group's jobs while its limit allows. Returns whether there may be more.
function admission.release(wait_list)
  for _ = 1, RELEASED_AT_ONCE do
    local id = redis.call('ZRANGE', keys.wait_list(wait_list), 0, 0)[1]
    if not id then
      redis.call('SREM', keys.limited_groups(), wait_list)
      return false
    elseif not limits.is_open(wait_list) then
      return false
    end
    admission.reconsider(records.load(id))
  end
  return true
end

-- Admits the jobs whose back-off is over, and lets features see to what else is due.
function admission.release_due()
  local backing_off = keys.wait_list(BACKOFF)
  local due =
    redis.call('ZRANGEBYSCORE', backing_off, '-inf', call.now, 'LIMIT', 0, RELEASED_AT_ONCE)
  for _, id in ipairs(due) do
    admission.reconsider(records.load(id))
  end
  hooks.fire('time_passed')
end

return admission
