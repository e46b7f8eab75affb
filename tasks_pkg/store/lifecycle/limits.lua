-- Limits that hold back a whole group of jobs, such as a paused queue or a batch's max_parallel.
-- Each group has a wait list named 'KIND:GROUP', which is released oldest first.
local keys = require('store.keys')
local queueing = require('store.lifecycle.queueing')

local limits = {}

local registered = {}

-- Takes {kind, group_of, hold_reason}.
-- `group_of(job)` returns the name of the job's group, or nil if it is in none.
-- `hold_reason(group, job)` returns why no more of the group may start, or nil if one may. Its
-- `job` is nil when the question is about whichever job is next.
function limits.register(limit)
  table.insert(registered, limit)
end

function limits.wait_list(kind, group)
  return kind .. ':' .. group
end

-- Holds a queued job if any limit applies to it, and returns whether it did.
function limits.try_hold(job)
  for _, limit in ipairs(registered) do
    local group = limit.group_of(job)
    local reason = group and limit.hold_reason(group, job)
    if reason then
      local wait_list = limits.wait_list(limit.kind, group)
      queueing.hold(job, reason, wait_list)
      redis.call('SADD', keys.limited_groups(), wait_list)
      return true
    end
  end
  return false
end

-- A kind that only a later Jobyard knows is never open, and so is left for that one to release.
function limits.is_open(wait_list)
  local kind, group = wait_list:match('^(.-):(.*)$')
  for _, limit in ipairs(registered) do
    if limit.kind == kind then
      return not limit.hold_reason(group)
    end
  end
  return false
end

return limits
