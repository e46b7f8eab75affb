-- Keeps each owner's Standing, of model/pool/owners.py. Amounts are tables that leave out zeros.
local call = require('store.scripting.call')
local keys = require('store.keys')
local schema = require('store.schema')

local standings = {}

-- Sums are rounded, so that adding and taking away fractions leaves nothing behind.
local PRECISION = 1e6

local loaded = {}

local TABLES = { 'held', 'preemptible', 'waiting', 'recent', 'days' }

-- cjson cannot tell an empty map from an empty list, so empty tables are not stored.
function standings.save(owner)
  local stored = {}
  for name, value in pairs(loaded[owner]) do
    stored[name] = (type(value) ~= 'table' or next(value)) and value or nil
  end
  redis.call('HSET', keys.standings(), owner, cjson.encode(stored))
end

-- Returns an owner's standing, and records a newcomer.
function standings.of(owner)
  if not loaded[owner] then
    local text = redis.call('HGET', keys.standings(), owner)
    local standing = text and cjson.decode(text) or { version = 0, since = call.now }
    for _, name in ipairs(TABLES) do
      standing[name] = standing[name] or {}
    end
    loaded[owner] = standing
    if not text then
      standings.save(owner)
    end
  end
  return loaded[owner]
end

local function add(total, amounts, factor)
  for name, amount in pairs(amounts) do
    local sum = math.floor(((total[name] or 0) + factor * amount) * PRECISION + 0.5) / PRECISION
    total[name] = sum > 0 and sum or nil
  end
end

local function count_recent_use(standing)
  local weight = 0.5 ^ (math.max(0, call.now - standing.since) / schema.HALF_LIFE)
  for name, amount in pairs(standing.recent) do
    standing.recent[name] = amount * weight
  end
  for name, amount in pairs(standing.held) do
    standing.recent[name] = (standing.recent[name] or 0) + amount * (1 - weight)
  end
end

local function count_days(standing)
  local today = math.floor(call.now / schema.DAY)
  local first_day = today - schema.DAYS_KEPT + 1
  for day in pairs(standing.days) do
    if tonumber(day) < first_day then
      standing.days[day] = nil
    end
  end
  for day = math.max(first_day, math.floor(standing.since / schema.DAY)), today do
    local from = math.max(standing.since, day * schema.DAY)
    local seconds = math.min(call.now, (day + 1) * schema.DAY) - from
    if next(standing.held) and seconds > 0 then
      local used = standing.days[tostring(day)] or {}
      add(used, standing.held, seconds)
      standing.days[tostring(day)] = next(used) and used or nil
    end
  end
end

-- Adds a holding of holdings.lua to its owner's standing, or with a `sign` of -1 takes it away.
function standings.count(holding, sign)
  local standing = standings.of(holding.owner)
  count_recent_use(standing)
  count_days(standing)
  standing.since = call.now
  add(standing.held, holding.amounts, sign)
  if holding.preemptible then
    add(standing.preemptible, holding.amounts, sign)
  elseif holding.amounts.slots == 0 then -- It has lent its slot.
    add(standing.waiting, holding.amounts, sign)
  end
  if sign > 0 then
    standing.version = standing.version + 1
  end
  standings.save(holding.owner)
end

-- Forgets some of the owners who have no quota, and have held nothing for a week.
function standings.forget_idle()
  for _, owner in ipairs(redis.call('HRANDFIELD', keys.standings(), 3)) do
    local standing = standings.of(owner)
    local is_idle = standing.since < call.now - schema.DAYS_KEPT * schema.DAY
    if is_idle and not (next(standing.held) or standing.quota) then
      redis.call('HDEL', keys.standings(), owner)
      loaded[owner] = nil
    end
  end
end

return standings
