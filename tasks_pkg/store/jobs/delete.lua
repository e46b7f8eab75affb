-- Removes a job and all that it wrote.
-- Returns 'ok', 'missing', or without `force` the status of a job that has an open attempt.
local call = require('store.scripting.call')
local records = require('store.jobs.records')
local removal = require('store.lifecycle.removal')

local args = ...

local job = records.load(args.job)
if not job then
  return call.was_applied(args.request_id) and 'ok' or 'missing'
elseif records.is_active(job) and not args.force then
  return job.status
end
call.allow_when_oom()
call.mark_applied(args.request_id)
removal.remove(job)
return 'ok'
