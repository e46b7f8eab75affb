-- Tells listeners of the newest and the running jobs, if the number of listeners has risen.
-- Celery's events are not kept, so a Flower that is new, or back from an outage, has missed them.
-- Returns how many jobs were announced.
local call = require('store.scripting.call')
local events = require('celery_bridge.events')
local keys = require('store.keys')
local mirror = require('store.celery_mirror.mirror')
local records = require('store.jobs.records')

local args = ...

local listeners = events.count_listeners(call)
local listeners_before = tonumber(redis.call('HGET', keys.round(), 'listeners') or 0)
redis.call('HSET', keys.round(), 'listeners', listeners)
if listeners <= listeners_before then
  return 0
end

local announced, count = {}, 0

local function announce_all(ids)
  for _, id in ipairs(ids) do
    if not announced[id] then
      announced[id], count = true, count + 1
      local job = records.load(id)
      local steps_back = job.ticket_count > 1 or job.cause == 'reset'
      mirror.announce(job, { steps_back = steps_back, from_start = true })
    end
  end
end

announce_all(redis.call('ZRANGE', keys.jobs(), -args.newest, -1))
announce_all(redis.call('ZRANGE', keys.by_status('running'), 0, -1))
announce_all(redis.call('ZRANGE', keys.by_status('stopping'), 0, -1))
return count
