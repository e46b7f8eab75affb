-- Sends new tickets for those of one ready index that left the broker and were not claimed in time.
-- The index lists its jobs in the order of their tickets. So the jobs placed before the broker's
-- next ticket are those whose tickets have left it, and only they are read.
-- Returns the jobs whose tickets were lost, and the place below which to go on, if there are more.
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local keys = require('store.keys')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local schema = require('store.schema')
local status = require('store.lifecycle.status')
local tickets = require('celery_bridge.tickets')

local args = ...

local resent = {}

local function resend_if_overdue(job)
  job.ticket_missing_since = job.ticket_missing_since or call.now
  local is_overdue = call.now - job.ticket_missing_since >= args.claim_within
  if is_overdue and not status.obey_stop_order(job) then
    queueing.dispatch(job, true)
    table.insert(resent, job.id)
  end
  records.save(job)
end

local queue, priority = args.index:match('^(.*):(.*)$')
local ready, next_place = keys.ready(queue, priority), tickets.next_place(queue, priority)
if redis.call('EXISTS', ready) == 0 then
  redis.call('SREM', keys.ready_indexes(), args.index)
elseif next_place then
  -- The newest is first, since each goes to the front.
  local below = '(' .. (args.below or next_place)
  local page =
    redis.call('ZREVRANGEBYSCORE', ready, below, '-inf', 'WITHSCORES', 'LIMIT', 0, schema.BUDGET)
  for position = 1, #page, 2 do
    records.visit(page[position], resend_if_overdue, ready)
    if budget.is_spent() then
      return { resent, page[position + 1] }
    end
  end
end
return { resent, false }
