-- Moves one job to the front of its queue: the first that is awaited and waits only for a worker.
-- A job that waits for others has lent its slot. That must go to those others, or every queued job
-- that also waits would be started first, and take memory.
local budget = require('store.scripting.budget')
local keys = require('store.keys')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local status = require('store.lifecycle.status')
local turns = require('store.sharing.turns')

local args = ...

local MEMBERS_EXAMINED = 10

local is_served = {}
for _, queue in ipairs(args.queues) do
  is_served[queue] = true
end

local function first_place(index)
  return tonumber(redis.call('ZRANGE', index, 0, 0, 'WITHSCORES')[2]) or math.huge
end

local function move_to_front(job)
  local first = math.min(
    first_place(keys.ready(job.queue, job.priority)),
    first_place(keys.wait_list(turns.wait_list(job))),
    first_place(keys.wait_list(job.wait_list or ''))
  )
  if job.place > first and not status.obey_stop_order(job) then
    job.place = first - 1
    queueing.dispatch(job, true)
  end
  records.save(job)
end

-- This list grows by the members of each batch in it, and by what each held job waits for.
local ids = args.awaited

-- Returns whether it was the job to move.
local function examine(job)
  if queueing.waits_for_worker(job) and is_served[job.queue] then
    move_to_front(job)
    return true
  elseif job.awaited then
    table.insert(ids, job.awaited:match('%S+$'))
  end
end

for _, id in ipairs(ids) do
  if budget.is_spent() or records.visit(id, examine) then
    return
  end
  local queued = keys.members_by_status(id, 'queued')
  for _, member in ipairs(redis.call('ZRANGE', queued, 0, MEMBERS_EXAMINED - 1)) do
    table.insert(ids, member)
  end
  budget.spend_on_commands(10)
end
