-- Removes a job that service/prune.py has chosen, unless that choice is out of date: the job has
-- moved on since it was read, or an unfinished job now depends on it.
-- Returns whether it was removed.
local call = require('store.scripting.call')
local keys = require('store.keys')
local records = require('store.jobs.records')
local removal = require('store.lifecycle.removal')

local args = ...

local job = records.load(args.job)
if not job or job.status ~= args.status or #(job.attempts or {}) ~= args.attempt_count then
  return false
end
for _, dependency_id in ipairs({ job.id, job.batch }) do
  for _, id in ipairs(redis.call('ZRANGE', keys.dependents(dependency_id), 0, -1)) do
    if not records.is_final(records.load(id)) then
      return false
    end
  end
end
call.allow_when_oom()
removal.remove(job)
return true
