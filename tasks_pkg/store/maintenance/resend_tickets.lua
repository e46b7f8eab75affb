-- Sends new tickets for those that left the broker and were not claimed in time.
-- A ready index lists its jobs in the order of their tickets. So the jobs placed before the
-- broker's next ticket are those whose tickets have left it, and only they are read.
-- Returns the jobs whose tickets were lost.
local call = require('store.scripting.call')
local keys = require('store.keys')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local status = require('store.lifecycle.status')
local tickets = require('celery_bridge.tickets')

local args = ...

local CHECKED_AT_ONCE = 1000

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

for _, name in ipairs(redis.call('SMEMBERS', keys.ready_indexes())) do
  local queue, priority = name:match('^(.*):(.*)$')
  local ready, next_place = keys.ready(queue, priority), tickets.next_place(queue, priority)
  if redis.call('EXISTS', ready) == 0 then
    redis.call('SREM', keys.ready_indexes(), name)
  elseif next_place then
    local below = '(' .. next_place
    local ids = redis.call('ZRANGEBYSCORE', ready, '-inf', below, 'LIMIT', 0, CHECKED_AT_ONCE)
    for index = #ids, 1, -1 do -- The newest is first, since each goes to the front.
      resend_if_overdue(records.load(ids[index]))
    end
  end
end
return resent
