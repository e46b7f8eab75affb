-- Takes back the tickets of those of some jobs that are behind another owner's, as they are in a
-- pool whose order was "fifo". Returns an item for each job that it got to.
local budget = require('store.scripting.budget')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local turns = require('store.sharing.turns')

local args = ...

local function separate(job)
  if job.ticket and not job.reservation and not turns.may_have_ticket(job) then
    queueing.withdraw(job)
    turns.await(job)
    records.save(job)
  end
end

return budget.map(args.jobs, function(id)
  records.visit(id, separate)
end)
