-- Orders some attempts to stop, and keeps their room for a queued job or a running job's stage.
-- Returns whether it did. It stops nothing if any of the jobs has changed since it was chosen, or
-- if the queued one would not run, because an identical one is running.
local admission = require('store.lifecycle.admission')
local call = require('store.scripting.call')
local ending = require('store.lifecycle.ending')
local keys = require('store.keys')
local preemption = require('store.sharing.preemption')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local wait_lists = require('store.resources.wait_lists')

local args = ...

local function still_waits(job)
  if args.is_for_stage then
    return job.status == 'running' and not redis.call('ZSCORE', keys.making_room(), job.id)
  end
  return queueing.waits_for_worker(job) and not preemption.has_room_made(job)
end

local waiting = records.load(args.job)
if not (waiting and still_waits(waiting)) then
  return false
end

if not args.is_for_stage and admission.keep_back(waiting, {}) then
  records.save(waiting)
  return false
end

local victims = {}
for id, token in pairs(args.victims) do
  local job = records.load_if_owned(id, token)
  if not (job and job.preemptible) or job.stop or records.last_attempt(job).preemption then
    return false
  end
  table.insert(victims, job)
end

local whose = waiting.owner and waiting.owner .. "'s job " or 'job '
for _, job in ipairs(victims) do
  records.last_attempt(job).preemption = {
    job = waiting.id,
    kill_at = call.now + job.grace,
    detail = 'It was preempted for ' .. whose .. waiting.id .. '.',
  }
  records.save(job)
  ending.wake_worker(job)
end
if not args.is_for_stage then
  queueing.recall(waiting)
  wait_lists.join(waiting, preemption.wait_list(waiting))
  records.save(waiting)
end
preemption.keep_room(waiting.id, args.room)
return true
