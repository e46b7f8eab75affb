-- Removes the cache entries that jobs made or came from. The jobs keep their results.
-- Returns how many entries were removed.
local call = require('store.scripting.call')
local entries = require('store.cache.entries')
local records = require('store.jobs.records')

local args = ...

call.allow_when_oom()
local count = 0
for _, id in ipairs(args.jobs) do
  local job = records.load(id)
  if job and entries.forget(job) then
    count = count + 1
  end
end
return count
