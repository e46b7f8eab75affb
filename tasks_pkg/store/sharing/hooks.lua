-- Counts what each owner holds, has jobs wait for their turn, and queues preempted jobs again.
local admission = require('store.lifecycle.admission')
local holdings = require('store.sharing.holdings')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local preemption = require('store.sharing.preemption')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local standings = require('store.sharing.standings')
local turns = require('store.sharing.turns')

hooks.on('takes_over_dispatch', function(job)
  if job.request then
    standings.of(records.owner(job)) -- This records a newcomer, which turns.lua looks for.
    return false
  elseif turns.may_have_ticket(job) then
    return false
  end
  turns.await(job)
  return true
end)

hooks.on('keeps_back', function(job, context)
  local is_plain_claim = context.queues and not job.reservation
  if is_plain_claim and turns.must_be_chosen(job, context.claimant, context.queues) then
    queueing.withdraw(job)
    turns.await(job)
    return true
  end
end)

hooks.on('claimed', function(job)
  if not job.reservation then
    holdings.set(job, holdings.ONE_SLOT)
  end
end)

hooks.on('withdrawn', function(job)
  if job.reservation then
    holdings.release(job.id)
  elseif preemption.has_room_made(job) then
    preemption.give_up_room(job.id)
  end
end)

hooks.on('preemption_order', function(attempt)
  if attempt.preemption then
    preemption.keep_room_longer(attempt.preemption.job)
    return attempt.preemption
  end
end)

-- A job that ended by itself before it heard the order keeps its own cause.
hooks.on('reported', function(job, report)
  local order = records.last_attempt(job).preemption
  if order and (report.cause == 'preempted' or report.cause == 'shutdown') and not job.stop then
    report.cause, report.detail = 'shutdown', order.detail -- See Cause.PREEMPTED.
    job.preemptions = (job.preemptions or 0) + 1
    hooks.fire('no_longer_in_flight', job) -- Identical jobs of other owners need not wait for it.
  end
end)

hooks.on('attempt_ended', function(job)
  holdings.release(job.id)
end)

hooks.on('reset', function(job)
  job.preemptions = nil
end)

hooks.on('unreadable_deleted', holdings.release)

local function return_to_place(job)
  if preemption.has_room_made(job) then
    queueing.dispatch(job, true)
    records.save(job)
  end
end

-- These jobs have not been given the room that was made for them.
hooks.on('time_passed', function()
  admission.for_each_due(keys.making_room(), function(id)
    preemption.give_up_room(id)
    records.visit(id, return_to_place)
  end)
end)
