-- Queues a draft.
-- Returns 'ok', 'missing', or the status of a job that is not a draft.
local admission = require('store.lifecycle.admission')
local call = require('store.scripting.call')
local keys = require('store.keys')
local records = require('store.jobs.records')

local args = ...

local job = records.load(args.job)
if call.was_applied(args.request_id) then
  return 'ok'
elseif not job then
  return 'missing'
elseif job.status ~= 'created' then
  return job.status
end
call.mark_applied(args.request_id)
if args.queue then
  redis.call('ZREM', keys.by_queue(job.queue), job.id)
  redis.call('ZADD', keys.by_queue(args.queue), job.seq, job.id)
  job.queue = args.queue
end
admission.enqueue(job, args.decision)
records.save(job)
return 'ok'
