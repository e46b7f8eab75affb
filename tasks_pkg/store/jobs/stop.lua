-- Stops a job, or orders its worker to. A job that has ended stays as it is.
-- Returns 'ok' or 'missing'.
local call = require('store.scripting.call')
local ending = require('store.lifecycle.ending')
local records = require('store.jobs.records')

local args = ...

local job = records.load(args.job)
if not job then
  return 'missing'
elseif not call.was_applied(args.request_id) then
  call.allow_when_oom()
  call.mark_applied(args.request_id)
  ending.stop(job, 'stopped', args.detail, args.grace)
  records.save(job)
end
return 'ok'
