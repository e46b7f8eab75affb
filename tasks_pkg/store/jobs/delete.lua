-- Removes jobs and all that they wrote.
-- Returns what `requests.apply` does. Without `force`, it refuses a job that has an open attempt.
local call = require('store.scripting.call')
local records = require('store.jobs.records')
local removal = require('store.lifecycle.removal')
local requests = require('store.jobs.requests')

local args = ...

local function delete(job)
  if records.is_active(job) and not args.force then
    return requests.wrong_state(job)
  end
  removal.remove(job)
  return { 'done' }
end

local function delete_damaged(id)
  removal.remove_unreadable(id)
  return { 'done' }
end

call.allow_when_oom()
return requests.apply(args.request_id, args.jobs, delete, delete_damaged)
