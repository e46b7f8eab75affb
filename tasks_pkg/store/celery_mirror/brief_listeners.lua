-- Sends the events of some jobs again. Celery's events are not kept, so a Flower that is new, or
-- back from an outage, has missed them.
-- Returns an item for each job that it got to.
local budget = require('store.scripting.budget')
local mirror = require('store.celery_mirror.mirror')
local records = require('store.jobs.records')

local args = ...

local function announce(job)
  local steps_back = job.ticket_count > 1 or job.cause == 'reset'
  mirror.announce(job, { steps_back = steps_back, from_start = true })
  budget.spend(0.5)
end

return budget.map(args.jobs, function(id)
  records.visit(id, announce)
end)
