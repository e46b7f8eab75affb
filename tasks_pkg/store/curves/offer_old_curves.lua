-- Goes through the pool's jobs once, and offers for moving the long curves of older versions.
-- Returns whether it has got to the end.
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local curves = require('store.outputs.curves')
local keys = require('store.keys')
local records = require('store.jobs.records')

local DONE = 'done'

local function offer(job)
  if job.output and not records.is_active(job) then
    local attempts = job.source and job.source.attempts or job.attempts or {}
    curves.offer(job.output, attempts[#attempts])
  end
end

local last = redis.call('GET', keys.curve_search()) or 0
call.allow_when_oom()
while last ~= DONE and not budget.is_spent() do
  local id, seq = unpack(
    redis.call('ZRANGEBYSCORE', keys.jobs(), '(' .. last, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
  )
  if id then
    records.visit(id, offer)
  end
  budget.spend_on_commands(4)
  last = seq or DONE
end
redis.call('SET', keys.curve_search(), last)
return last == DONE
