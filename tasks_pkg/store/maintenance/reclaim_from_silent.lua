-- Takes shards back from clients whose leases have run out.
-- Returns how many such clients held any.
local budget = require('store.scripting.budget')
local keys = require('store.keys')
local rounds = require('store.maintenance.rounds')
local sets = require('store.shards.sets')

local count = 0
budget.map(rounds.expired(keys.shard_leases()), function(holder)
  redis.call('ZREM', keys.shard_leases(), holder)
  if redis.call('EXISTS', keys.held_shards(holder)) == 1 then
    sets.release_holder(holder, 'The client that held it stopped renewing its lease.')
    count = count + 1
  end
end)
return count
