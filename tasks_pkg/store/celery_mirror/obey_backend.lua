-- Obeys what Celery clients have written to the backend entries of running jobs.
-- Returns for each job that it got to what was done: 'stopped', 'status_changed', 'forgotten',
-- 'reset', or false for nothing.
local backend = require('celery_bridge.backend')
local budget = require('store.scripting.budget')
local ending = require('store.lifecycle.ending')
local records = require('store.jobs.records')
local rounds = require('store.maintenance.rounds')

local args = ...

local FORGOTTEN_ROUNDS_BEFORE_RESET = 4

local round = rounds.number()

-- Counts each round once, however many monitors there are. Returns what was done, if anything.
local function count_forgotten_round(job)
  local forgotten = job.forgotten or { round = 0, count = 0 }
  if forgotten.round >= round then
    return nil
  end
  job.forgotten = { round = round, count = forgotten.count + 1 }
  if job.forgotten.count < FORGOTTEN_ROUNDS_BEFORE_RESET then
    return 'forgotten'
  end
  ending.reset(job, 'Its entry in Celery was forgotten, or set to PENDING.')
  return 'reset'
end

local function obey(job)
  if job.status ~= 'running' then
    return nil
  end
  local state = backend.read_state(job.id)
  local order = backend.stop_order(state)
  local action
  if order then
    ending.stop(job, order.cause, order.detail)
    action = order.cause
  elseif backend.is_forgotten(state) then
    action = count_forgotten_round(job)
  elseif state and job.forgotten then
    job.forgotten = nil
    records.save(job)
  end
  if action then
    records.save(job)
  end
  return action
end

return budget.map(args.jobs, function(id)
  return records.visit(id, obey)
end)
