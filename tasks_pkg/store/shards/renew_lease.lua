-- Renews a client's lease on its shards, or gives them all back if it is leaving.
-- Returns whether it still holds any.
local call = require('store.scripting.call')
local keys = require('store.keys')
local sets = require('store.shards.sets')

local args = ...

call.allow_when_oom()
if args.leaving then
  sets.release_holder(args.holder)
end
if redis.call('EXISTS', keys.held_shards(args.holder)) == 0 then
  redis.call('ZREM', keys.shard_leases(), args.holder)
  return false
end
sets.renew_lease(args.holder)
return true
