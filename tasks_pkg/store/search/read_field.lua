-- Reads one field of many hashes.
-- Returns the value, or false, for each hash that it got to.
local budget = require('store.scripting.budget')

local args = ...

return budget.map(args.hashes, function(hash)
  local value = redis.call('HGET', hash, args.field)
  budget.spend_on_text(value or '')
  return value
end)
