-- Ends some attempts whose lease (for the cause 'lost') or deadline (for 'timeout') has passed.
-- Returns pairs of a job and its new status.
local budget = require('store.scripting.budget')
local ending = require('store.lifecycle.ending')
local keys = require('store.keys')
local records = require('store.jobs.records')
local rounds = require('store.maintenance.rounds')

local args = ...

local index, detail = keys.leases(), 'The worker %s stopped renewing its lease.'
if args.cause == 'timeout' then
  index, detail = keys.deadlines(), 'It passed its timeout, and %s did not end it.'
end

local reply = {}

local function expire(job)
  ending.end_attempt(job, args.cause, detail:format(records.last_attempt(job).worker))
  ending.wake_worker(job)
  records.save(job)
  table.insert(reply, { job.id, job.status })
end

budget.map(rounds.expired(index), function(id)
  records.visit(id, expire, index)
end)
return reply
