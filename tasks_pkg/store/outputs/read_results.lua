-- Reads jobs' results at one moment.
-- Returns for each job the kind of its result ('result', 'stored' or 'json') and the result, or an
-- empty list unless the job has completed.
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')

local args = ...

local function result_of(job)
  if job and job.status == 'completed' then
    for _, kind in ipairs({ 'result', 'stored', 'json' }) do
      local result = outputs.get_field(job, kind)
      if result then
        return { kind, result }
      end
    end
  end
  return {}
end

local reply = {}
for index, id in ipairs(args.jobs) do
  reply[index] = result_of(records.load(id))
end
return reply
