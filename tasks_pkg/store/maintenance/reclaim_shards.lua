-- Takes shards back from clients whose leases have run out, and from holders that are too slow.
-- Returns how many clients had gone silent, and the set of each shard that timed out.
local keys = require('store.keys')
local rounds = require('store.maintenance.rounds')
local sets = require('store.shards.sets')

-- timeout="auto" is a multiple of the mean time of a shard, once a few have been timed.
local AUTO_MULTIPLE = 10
local AUTO_MIN_SAMPLES = 3
local AUTO_MIN_SECONDS = 5

local function auto_timeout(set, shard)
  local count, seconds = sets.timings(set, shard)
  if count < AUTO_MIN_SAMPLES then
    return math.huge
  end
  -- It doubles with each try, in case the shard is simply a slow one.
  local history = sets.history(set, shard)
  local timeout = math.max(AUTO_MULTIPLE * seconds / count, AUTO_MIN_SECONDS)
  return timeout * 2 ^ (history and history.tries or 0)
end

local silent_clients = 0
for _, holder in ipairs(rounds.expired(keys.shard_leases())) do
  redis.call('ZREM', keys.shard_leases(), holder)
  if redis.call('EXISTS', keys.held_shards(holder)) == 1 then
    sets.release_holder(holder, 'The client that held it stopped renewing its lease.')
    silent_clients = silent_clients + 1
  end
end

local timed_out, round_began = {}, rounds.began_at()
for _, set in ipairs(redis.call('SMEMBERS', keys.timed_shard_sets())) do
  local doing = redis.call('HGETALL', keys.shards_doing(set))
  local fixed_timeout, outage =
    unpack(redis.call('HMGET', keys.shard_set(set), 'timeout', 'outage'))
  if #doing == 0 then
    redis.call('SREM', keys.timed_shard_sets(), set)
  end
  for index = 1, #doing, 2 do
    local id, hand_out = doing[index], cjson.decode(doing[index + 1])
    local timeout = tonumber(fixed_timeout) or auto_timeout(set, hand_out.shard)
    if math.max(hand_out.since, tonumber(outage or 0)) + timeout < round_began then
      sets.close_hand_out(set, id)
      sets.put_back(
        set,
        hand_out.shard,
        string.format('Its holder took longer than %.3g s.', timeout)
      )
      table.insert(timed_out, set)
    end
  end
end
return { silent_clients, timed_out }
