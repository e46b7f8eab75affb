-- Makes jobs drafts again, whatever their status.
-- Returns what `requests.apply` does.
local call = require('store.scripting.call')
local ending = require('store.lifecycle.ending')
local records = require('store.jobs.records')
local requests = require('store.jobs.requests')

local args = ...

call.allow_when_oom()
return requests.apply(args.request_id, args.jobs, function(job)
  ending.reset(job, 'A user asked for it.')
  records.save(job)
end)
