-- Sets fields of an attempt's output that outlast an interruption, such as its stages.
-- Returns false if the attempt has been superseded.
local call = require('store.scripting.call')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')

local args = ...

local job = records.load_if_owned(args.job, args.token)
if not job then
  return false
end
call.allow_when_oom() -- The attempt cannot end without these, and they are small.
outputs.set_fields(job, args.fields)
return true
