-- Removes jobs that service/upkeep/prune.py has chosen, unless a choice is out of date: the job has
-- moved on or been given a tag to keep since it was read, or an unfinished job now depends on it.
-- Returns for each job that it got to 'removed', 'kept', or how many of its dependents it has found
-- to have ended, if there are too many for one call.
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local keys = require('store.keys')
local records = require('store.jobs.records')
local removal = require('store.lifecycle.removal')
local schema = require('store.schema')

local args = ...

local CHECKED_AT_ONCE = 500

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

-- Returns nil if all the dependents of these ids have ended, and otherwise the job's outcome.
local function check_dependents(ids, already_checked)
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

call.allow_when_oom()
return budget.map(args.choices, function(choice)
  local job = records.load(choice.job)
  if not job or job.status ~= choice.status or #(job.attempts or {}) ~= choice.attempt_count then
    return 'kept'
  end
  for _, tag in ipairs(args.keep_tags) do
    if redis.call('ZSCORE', keys.by_tag(tag), job.id) then
      return 'kept'
    end
  end
  local outcome = check_dependents({ job.id, job.batch }, choice.dependents_checked)
  if not outcome then
    removal.remove(job)
  end
  return outcome or 'removed'
end)
