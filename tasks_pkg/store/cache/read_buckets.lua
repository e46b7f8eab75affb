-- Reads what the cache has under some keys.
-- Returns a CacheBucket of entries.py for each key that it got to, as JSON.
local budget = require('store.scripting.budget')
local entries = require('store.cache.entries')
local keys = require('store.keys')
local records = require('store.jobs.records')

local args = ...

local MOST_FILES = 500

-- cjson would write an empty list as {}.
local function unless_empty(list)
  return list[1] and list or nil
end

local function add_references(entry)
  local count = redis.call('HLEN', keys.files(entry.output))
  if count > MOST_FILES then
    entry.has_many_files = true
  else
    budget.spend_on_commands(10 + count)
    entry.files = unless_empty(redis.call('HVALS', keys.files(entry.output)))
  end
  local fields = redis.call('HMGET', keys.output(entry.output), 'stored', 'packages')
  entry.stored, entry.installed = fields[1] or nil, fields[2] or nil
end

return budget.map(args.cache_keys, function(cache_key)
  local found = entries.under(cache_key)
  for _, entry in ipairs(found) do
    add_references(entry)
  end
  local latest_id = redis.call('HGET', keys.latest_by_cache_key(), cache_key)
  local is_sound, latest = pcall(records.load, latest_id or '')
  budget.spend_on_commands(5)
  return cjson.encode({
    key = cache_key, -- An empty table could be written as a list.
    entries = unless_empty(found),
    in_flight = unless_empty(redis.call('HKEYS', keys.in_flight(cache_key))),
    latest = is_sound and latest and latest.status or nil,
  })
end)
