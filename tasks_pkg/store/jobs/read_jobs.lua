-- Reads records at one moment.
-- Returns a record for each job, which is empty if there is no such job.
local records = require('store.jobs.records')

local args = ...

local reply = {}
for index, id in ipairs(args.jobs) do
  reply[index] = records.read(id)
end
return reply
