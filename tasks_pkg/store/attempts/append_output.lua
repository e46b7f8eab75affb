-- Adds to an attempt's log and metrics.
-- Returns false if the attempt has been superseded.
local call = require('store.scripting.call')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')

local args = ...

local job = records.load_if_owned(args.job, args.token)
if not job then
  return false
end
if args.is_last then
  call.allow_when_oom()
end
outputs.append(job, args.delta)
redis.call('PUBLISH', keys.updates(job.id), 'output')
return true
