-- Adds to an attempt's log and metrics.
-- Returns false if the attempt has been superseded.
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')

local args = ...

local job = records.load_if_owned(args.job, args.token)
if not job then
  return false
end
outputs.append(job, args.delta)
redis.call('PUBLISH', keys.updates(job.id), 'output')
return true
