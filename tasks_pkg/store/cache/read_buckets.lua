-- Reads what the cache has under some keys.
-- Returns a CacheBucket of entries.py for each key, as JSON.
local entries = require('store.cache.entries')
local keys = require('store.keys')
local records = require('store.jobs.records')

local args = ...

-- cjson would write an empty list as {}.
local function unless_empty(list)
  return list[1] and list or nil
end

local reply = {}
for index, cache_key in ipairs(args.cache_keys) do
  local found = entries.under(cache_key)
  for _, entry in ipairs(found) do
    entry.files = unless_empty(redis.call('HVALS', keys.files(entry.output)))
    entry.stored = redis.call('HGET', keys.output(entry.output), 'stored') or nil
  end
  local latest = redis.call('HGET', keys.latest_by_cache_key(), cache_key)
  reply[index] = cjson.encode({
    key = cache_key, -- An empty table could be written as a list.
    entries = unless_empty(found),
    in_flight = unless_empty(redis.call('HKEYS', keys.in_flight(cache_key))),
    latest = latest and records.load(latest).status or nil,
  })
end
return reply
