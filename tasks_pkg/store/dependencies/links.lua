-- Lists a job among the dependents of all that it depends on, and takes it off when it is deleted.
local backlog = require('store.backlog.backlog')
local budget = require('store.scripting.budget')
local dependencies = require('store.dependencies.dependencies')
local keys = require('store.keys')
local records = require('store.jobs.records')

local links = {}

local LINKED_AT_ONCE = 1000

-- `seq` is nil for a job that has been deleted.
local function update(job_id, seq, ids)
  for _, id in ipairs(ids) do
    if seq then
      redis.call('ZADD', keys.dependents(id), seq, job_id)
    else
      redis.call('ZREM', keys.dependents(id), job_id)
    end
  end
  budget.spend_on_commands(2 * #ids)
end

backlog.register('links', function(job_id)
  local ids = redis.call('LPOP', keys.pending_links(job_id), LINKED_AT_ONCE)
  if not ids then
    records.visit(job_id, dependencies.reconsider) -- It may have missed some news meanwhile.
    return nil
  end
  update(job_id, redis.call('ZSCORE', keys.jobs(), job_id), ids)
  return 0
end)

local function update_or_defer(job, seq)
  local ids = {}
  for index, dependency in ipairs(job.after) do
    ids[index] = dependency.id
  end
  if #ids <= LINKED_AT_ONCE then
    return update(job.id, seq, ids)
  end
  for first = 1, #ids, LINKED_AT_ONCE do
    local last = math.min(first + LINKED_AT_ONCE - 1, #ids)
    redis.call('RPUSH', keys.pending_links(job.id), unpack(ids, first, last))
  end
  backlog.add('links', job.id)
end

function links.add(job)
  if job.after then
    update_or_defer(job, job.seq)
  end
end

function links.remove(job)
  if job.after then
    update_or_defer(job, nil)
  end
end

return links
