-- Stops jobs, or orders their workers to. A job that has ended stays as it is.
-- Returns what `requests.apply` does.
local call = require('store.scripting.call')
local ending = require('store.lifecycle.ending')
local records = require('store.jobs.records')
local requests = require('store.jobs.requests')

local args = ...

call.allow_when_oom()
return requests.apply(args.request_id, args.jobs, function(job)
  ending.stop(job, 'stopped', args.detail, args.grace)
  records.save(job)
end)
