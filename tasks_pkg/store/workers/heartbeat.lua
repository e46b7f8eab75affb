-- Keeps a worker listed, renews its leases, and gives it its orders.
-- Returns whether to drain, then for each attempt 'go', 'superseded', or the cause for which it must
-- end and the seconds of grace left.
local admission = require('store.lifecycle.admission')
local backlog = require('store.backlog.backlog')
local call = require('store.scripting.call')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local records = require('store.jobs.records')

local args = ...

-- The monitor ends an attempt a lease after its process should have died. Once the process is
-- gone there is no deadline, so that uploads can take their time.
local function update_deadline(job, process_alive)
  if not process_alive then
    redis.call('ZREM', keys.deadlines(), job.id)
    return
  end
  if job.timeout then
    local kill_at = call.now + job.timeout + job.grace
    redis.call('ZADD', keys.deadlines(), 'LT', kill_at + args.lease, job.id)
  end
  if job.stop then
    local kill_at = math.max(call.now, job.stop.kill_at)
    redis.call('ZADD', keys.deadlines(), 'LT', kill_at + args.lease, job.id)
  end
end

local function renew(attempt)
  local is_sound, job = pcall(records.load_if_owned, attempt.job, attempt.token)
  if not (is_sound and job) then
    return 'superseded'
  end
  redis.call('ZADD', keys.leases(), call.now + args.lease, job.id)
  update_deadline(job, attempt.process_alive)
  local preemption = hooks.ask('preemption_order', records.last_attempt(job))
  local order = job.stop or preemption
  if not order then
    return 'go'
  end
  return { job.stop and 'stopped' or 'preempted', tostring(math.max(0, order.kill_at - call.now)) }
end

call.allow_when_oom()
local worker = keys.worker(args.worker_id)
redis.call('ZADD', keys.workers(), call.now + args.lease, args.worker_id)
redis.call('HSET', worker, 'description', args.description)
redis.call('HSETNX', worker, 'draining', args.draining and '1' or '')

local reply = { redis.call('HGET', worker, 'draining') }
for _, attempt in ipairs(args.attempts) do
  table.insert(reply, renew(attempt))
end
-- Heartbeats do this work too, so that it goes on without a monitor, though more slowly.
admission.release_due()
backlog.resume_some()
return reply
