-- Begins a round, unless some monitor has begun one within the period.
local call = require('store.scripting.call')
local keys = require('store.keys')
local records = require('store.jobs.records')
local rounds = require('store.maintenance.rounds')
local sets = require('store.shards.sets')

local args = ...

local gap = call.now - rounds.began_at()
if gap >= 0 and gap < 0.9 * args.period then
  return
end

-- Redis's clock runs on through an outage, when nobody can renew a lease. So after a gap that may
-- hide an outage, every lease starts again, and only unbroken rounds count against it.
local function may_hide_outage(lease)
  return args.after_outage or gap > lease / 3
end

if args.after_outage or gap > 1.5 * args.period then
  for _, id in ipairs(redis.call('ZRANGE', keys.leases(), 0, -1)) do
    records.visit(id, function(job)
      if may_hide_outage(job.lease) then
        redis.call('ZADD', keys.leases(), 'XX', 'GT', call.now + job.lease, id)
        redis.call('ZADD', keys.deadlines(), 'XX', 'GT', call.now + job.lease, id)
      end
    end)
  end
  for _, holder in ipairs(redis.call('ZRANGE', keys.shard_leases(), 0, -1)) do
    if may_hide_outage(sets.lease_of(holder)) then
      sets.renew_lease(holder)
    end
  end
end
if args.after_outage then
  -- Nobody could report on shards, so their timeouts start again too.
  for _, set in ipairs(redis.call('SMEMBERS', keys.timed_shard_sets())) do
    if sets.exists(set) then
      redis.call('HSET', keys.shard_set(set), 'outage', call.now)
    end
  end
  -- Flower has missed events too, so it must count as a new listener.
  redis.call('HDEL', keys.round(), 'listeners')
end
redis.call('HSET', keys.round(), 'at', call.now, 'period', args.period)
redis.call('HINCRBY', keys.round(), 'number', 1)
