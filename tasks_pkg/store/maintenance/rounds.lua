-- The monitor's current round, which begin_round.lua writes.
local call = require('store.scripting.call')
local keys = require('store.keys')

local rounds = {}

local function field(name)
  return tonumber(redis.call('HGET', keys.round(), name) or 0)
end

function rounds.number()
  return field('number')
end

function rounds.began_at()
  return field('at')
end

function rounds.is_monitor_alive()
  return call.now - rounds.began_at() < 3 * field('period') + 2
end

-- Returns some members of a sorted set whose time ran out before this round began. An outage after
-- that moment therefore makes nothing expire.
function rounds.expired(index)
  return redis.call('ZRANGEBYSCORE', index, '-inf', '(' .. rounds.began_at(), 'LIMIT', 0, 500)
end

return rounds
