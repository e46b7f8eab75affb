-- Checks, at the last moment, for the reasons why a prune must leave jobs alone.
local budget = require('store.scripting.budget')
local keys = require('store.keys')
local schema = require('store.schema')

local sparing = {}

local CHECKED_AT_ONCE = 500

function sparing.has_any_tag(id, tags)
  for _, tag in ipairs(tags) do
    if redis.call('ZSCORE', keys.by_tag(tag), id) then
      return true
    end
  end
  return false
end

local function have_all_ended(ids)
  for status, is_final in pairs(schema.FINAL) do
    local scores = is_final and {} or redis.call('ZMSCORE', keys.by_status(status), unpack(ids))
    for _, score in ipairs(scores) do
      if score then
        return false
      end
    end
  end
  budget.spend_on_commands(#ids)
  return true
end

-- The jobs of a batch have its dependents in common, which are checked once in each call.
local cleared = {}

-- Returns nil if all the dependents of these ids have ended, 'kept' if one has not, or else how
-- many it has found to have ended, if there are too many for one call.
function sparing.check_dependents(ids, already_checked)
  local passed = 0
  for _, id in ipairs(ids) do
    local count = redis.call('ZCARD', keys.dependents(id))
    local start = cleared[id] and count or math.max(0, already_checked - passed)
    for first = start, count - 1, CHECKED_AT_ONCE do
      if budget.is_spent() and passed + first > already_checked then
        return passed + first
      end
      local last = first + CHECKED_AT_ONCE - 1
      if not have_all_ended(redis.call('ZRANGE', keys.dependents(id), first, last)) then
        return 'kept'
      end
    end
    cleared[id], passed = true, passed + count
  end
end

return sparing
