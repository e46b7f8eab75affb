-- Writes what `decode_shares` in owners.py takes.
local call = require('store.scripting.call')
local keys = require('store.keys')

local shares = {}

local READ_AT_ONCE = 1000

-- It is one text, since a reply of many parts is slow to read, and this is read for each job.
function shares.as_json(owners)
  local standings = {}
  for first = 1, #owners, READ_AT_ONCE do
    local last = math.min(#owners, first + READ_AT_ONCE - 1)
    local texts = redis.call('HMGET', keys.standings(), unpack(owners, first, last))
    for index, text in ipairs(texts) do
      if text then
        table.insert(standings, cjson.encode(owners[first + index - 1]) .. ':' .. text)
      end
    end
  end
  local order, min_run_time =
    unpack(redis.call('HMGET', keys.sharing_rules(), 'order', 'min_run_time'))
  local rules = cjson.encode({ order = order or 'fair', min_run_time = tonumber(min_run_time) })
  return '[{' .. table.concat(standings, ',') .. '},' .. rules .. ',' .. call.now .. ']'
end

return shares
