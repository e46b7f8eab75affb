-- What is reserved on each node. Workers decide that, and the node's version keeps two of them from
-- reserving the same resources.
local budget = require('store.scripting.budget')
local keys = require('store.keys')
local records = require('store.jobs.records')

local reservations = {}

function reservations.version(node)
  return tonumber(redis.call('HGET', keys.node_versions(), node) or 0)
end

function reservations.wake_allocators()
  redis.call('PUBLISH', keys.resource_updates(), '')
end

function reservations.set(job, node, reservation)
  job.node = node
  redis.call('HSET', keys.reservations(node), job.id, reservation)
  redis.call('HINCRBY', keys.node_versions(), node, 1)
  reservations.wake_allocators()
end

function reservations.drop(job)
  if job.node then
    redis.call('HDEL', keys.reservations(job.node), job.id)
    redis.call('ZREM', keys.unclaimed_reservations(), job.id)
    reservations.wake_allocators()
  end
  job.node, job.reservation = nil, nil
end

-- Notes that another job has gone ahead of these waiting jobs, or of the first of very many.
function reservations.count_passes(ids)
  budget.map(ids, function(id)
    local job = records.load(id)
    if job and job.hold == 'resources' then
      job.passes = (job.passes or 0) + 1
      records.save(job)
    end
  end)
end

return reservations
