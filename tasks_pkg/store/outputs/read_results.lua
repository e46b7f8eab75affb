-- Reads jobs' results at one moment.
-- Returns for each job that it got to the kind of its result ('result', 'stored' or 'json') and the
-- result, or an empty list unless the job has completed.
local budget = require('store.scripting.budget')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')

local args = ...

local BYTES_PER_UNIT = 50000 -- A result is only copied, which is cheaper than decoding it.

local function result_of(job)
  if job and job.status == 'completed' then
    for _, kind in ipairs({ 'result', 'stored', 'json' }) do
      local result = outputs.get_field(job, kind)
      if result then
        budget.spend(#result / BYTES_PER_UNIT)
        return { kind, result }
      end
    end
  end
  return {}
end

return budget.map(args.jobs, function(id)
  return result_of(records.load(id))
end)
