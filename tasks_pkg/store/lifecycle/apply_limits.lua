-- Holds those of some dispatched jobs that a limit now applies to, as after a pause.
-- Returns an item for each job that it got to.
local budget = require('store.scripting.budget')
local limits = require('store.lifecycle.limits')
local records = require('store.jobs.records')

local args = ...

local function apply(job)
  local is_dispatched = job.ticket or job.hold == 'resources'
  if is_dispatched and limits.try_hold(job) then
    records.save(job)
  end
end

return budget.map(args.jobs, function(id)
  records.visit(id, apply)
end)
