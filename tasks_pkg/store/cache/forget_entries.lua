-- Removes the cache entries that jobs made or came from. The jobs keep their results.
-- Returns for each job that it got to whether an entry was removed.
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local entries = require('store.cache.entries')
local records = require('store.jobs.records')

local args = ...

call.allow_when_oom()
return budget.map(args.jobs, function(id)
  local job = records.load(id)
  budget.spend_on_commands(4)
  return job and entries.forget(job)
end)
