-- Takes back the shards that have passed their timeout, among some of one set's hand-outs.
-- Returns how many it took back, and the cursor from which to go on, which is '0' at the end.
local keys = require('store.keys')
local rounds = require('store.maintenance.rounds')
local sets = require('store.shards.sets')

local args = ...

local CHECKED_AT_ONCE = 200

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

local set, round_began = args.set, rounds.began_at()
if redis.call('EXISTS', keys.shards_doing(set)) == 0 then
  redis.call('SREM', keys.timed_shard_sets(), set)
end
local fixed_timeout, outage = unpack(redis.call('HMGET', keys.shard_set(set), 'timeout', 'outage'))
local cursor, doing =
  unpack(redis.call('HSCAN', keys.shards_doing(set), args.cursor, 'COUNT', CHECKED_AT_ONCE))
local count = 0
for index = 1, #doing, 2 do
  local id, hand_out = doing[index], cjson.decode(doing[index + 1])
  local timeout = tonumber(fixed_timeout) or auto_timeout(set, hand_out.shard)
  local is_overdue = math.max(hand_out.since, tonumber(outage or 0)) + timeout < round_began
  if is_overdue and sets.close_hand_out(set, id) then
    sets.put_back(
      set,
      hand_out.shard,
      string.format('Its holder took longer than %.3g s.', timeout)
    )
    count = count + 1
  end
end
return { count, cursor }
