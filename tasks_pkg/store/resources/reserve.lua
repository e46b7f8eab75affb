-- Reserves resources for a waiting job, and sends its ticket to the worker that has them.
-- It does nothing if the node, the job or its owner's standing has changed since they were read.
-- Returns whether the worker has the job.
local call = require('store.scripting.call')
local holdings = require('store.sharing.holdings')
local keys = require('store.keys')
local limits = require('store.lifecycle.limits')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local reservations = require('store.resources.reservations')
local status = require('store.lifecycle.status')

local args = ...

local function reserve(job)
  local is_current = reservations.version(args.node) == args.version
    and not holdings.have_grown(job, args.owner_version)
  if not (is_current and queueing.waits_for_worker(job)) then
    return false
  end
  if not (status.obey_stop_order(job) or limits.try_hold(job)) then
    queueing.recall(job)
    holdings.set(job, args.amounts)
    reservations.set(job, args.node, args.reservation)
    job.reservation = args.reservation
    redis.call('ZADD', keys.unclaimed_reservations(), call.now + args.claim_within, job.id)
    -- The worker has chosen this job already, so the ticket goes before all others.
    queueing.push_ticket(job, keys.worker_queue(args.worker_id), 'high', false)
    reservations.count_passes(args.passed)
  end
  records.save(job)
  return job.reservation ~= nil
end

return records.visit(args.job, reserve, args.found_in) or false
