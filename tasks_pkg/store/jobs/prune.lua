-- Removes jobs that service/upkeep/prune.py has chosen, unless a choice is out of date: the job has
-- moved on or been given a tag to keep since it was read, or an unfinished job now depends on it.
-- Returns for each job that it got to 'removed', 'kept', or how many of its dependents it has found
-- to have ended, if there are too many for one call.
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local records = require('store.jobs.records')
local removal = require('store.lifecycle.removal')
local sparing = require('store.jobs.sparing')

local args = ...

call.allow_when_oom()
return budget.map(args.choices, function(choice)
  local job = records.load(choice.job)
  if not job or job.status ~= choice.status or #(job.attempts or {}) ~= choice.attempt_count then
    return 'kept'
  end
  if sparing.has_any_tag(job.id, args.keep_tags) then
    return 'kept'
  end
  local outcome = sparing.check_dependents({ job.id, job.batch }, choice.dependents_checked)
  if not outcome then
    removal.remove(job)
  end
  return outcome or 'removed'
end)
