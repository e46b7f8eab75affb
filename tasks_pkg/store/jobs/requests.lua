-- Applies what a user asks of many jobs, as far as the budget allows.
local backlog = require('store.backlog.backlog')
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local keys = require('store.keys')
local records = require('store.jobs.records')

local requests = {}

-- Calls `change` with each job. It returns nothing, or a refusal such as `requests.wrong_state`.
-- Returns an outcome for each job that it got to, and the tasks that were left in the backlog.
-- An outcome is {'done', status}, {'missing'}, {'damaged'} or the refusal.
-- `if_damaged(id)` may give another outcome for a record that cannot be loaded.
function requests.apply(request_id, ids, change, if_damaged)
  local earlier_outcomes = redis.call('GET', keys.applied(request_id))
  if earlier_outcomes then
    return { cjson.decode(earlier_outcomes), {} }
  end
  call.mark_applied(request_id, '[]') -- A full Redis refuses this, before anything has changed.
  local outcomes = budget.map(ids, function(id)
    local is_sound, job = pcall(records.load, id)
    if not is_sound then
      return if_damaged and if_damaged(id) or { 'damaged' }
    elseif not job then
      return { 'missing' }
    end
    return change(job) or { 'done', job.status }
  end)
  call.mark_applied(request_id, cjson.encode(outcomes))
  return { outcomes, backlog.work() }
end

function requests.wrong_state(job)
  return { 'wrong_state', job.status }
end

return requests
