-- A queued job either has one valid ticket or is held. This module moves it between the two.
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local tickets = require('celery_bridge.tickets')

local queueing = {}

-- Takes back a queued job's ticket or hold. A ticket that is still in the broker fails its claim.
function queueing.withdraw(job)
  if job.ticket then
    redis.call('ZREM', keys.ready(job.queue, job.priority), job.id)
  elseif job.wait_list then
    redis.call('ZREM', keys.wait_list(job.wait_list), job.id)
  end
  hooks.fire('withdrawn', job)
  job.ticket, job.ticket_missing_since = nil, nil
  job.hold, job.wait_list, job.due, job.awaited = nil, nil, nil, nil
end

-- Returns whether a job is dispatched, and no worker has chosen it yet.
function queueing.waits_for_worker(job)
  return job.hold == 'resources' or (job.ticket ~= nil and not job.reservation)
end

-- Withdraws a job, and drops its stale ticket from the broker if that is at the front.
function queueing.recall(job)
  local had_ticket = job.ticket
  queueing.withdraw(job)
  if had_ticket then
    local first = redis.call('ZRANGE', keys.ready(job.queue, job.priority), 0, 0, 'WITHSCORES')
    tickets.drop_before(job.queue, job.priority, tonumber(first[2]) or math.huge)
  end
end

-- Gives a job a new ticket, and pushes that to one of Celery's queues.
function queueing.push_ticket(job, queue, priority, to_front)
  job.ticket_count = job.ticket_count + 1
  job.ticket = tickets.id(job.id, job.ticket_count)
  tickets.push({
    id = job.ticket,
    job_id = job.id,
    name = job.name,
    label = job.label,
    place = job.place,
    queue = queue,
    priority = priority,
    to_front = to_front,
  })
end

-- Offers a queued job to the workers. With `keep_place`, one that had a place goes in front.
function queueing.dispatch(job, keep_place)
  queueing.withdraw(job)
  local to_front = keep_place and job.place ~= nil
  if not to_front then
    job.place, job.passes = redis.call('INCR', keys.sequence()), nil
  end
  hooks.fire('dispatched', job)
  if hooks.ask('takes_over_dispatch', job) then
    return
  end
  redis.call('ZADD', keys.ready(job.queue, job.priority), job.place, job.id)
  redis.call('SADD', keys.ready_indexes(), job.queue .. ':' .. job.priority)
  queueing.push_ticket(job, job.queue, job.priority, to_front)
end

-- Keeps a queued job in Redis with no ticket. `reason` is a value of Hold in model/states.py.
-- The job joins `wait_list`, if one is given, in the order of `score` or else of submission.
function queueing.hold(job, reason, wait_list, score)
  queueing.withdraw(job)
  job.hold, job.wait_list = reason, wait_list
  if wait_list then
    redis.call('ZADD', keys.wait_list(wait_list), score or job.seq, job.id)
  end
  hooks.fire('no_longer_in_flight', job)
end

return queueing
