-- What is reserved on each node. Workers decide that, and the node's version keeps two of them from
-- reserving the same resources.
local budget = require('store.scripting.budget')
local keys = require('store.keys')
local preemption = require('store.sharing.preemption')
local records = require('store.jobs.records')

local reservations = {}

function reservations.version(node)
  return tonumber(redis.call('HGET', keys.node_versions(), node) or 0)
end

local has_woken = false

function reservations.wake_allocators()
  if not has_woken then
    redis.call('PUBLISH', keys.resource_updates(), '')
    has_woken = true
  end
end

-- A job that has only a slot concerns no other worker, and leaves the node's version as it is.
local function is_only_slot(reservation)
  local fields = cjson.decode(reservation or '{}')
  return not (next(fields.grant or {}) or next(fields.stage or {}) or fields.waiting)
end

function reservations.set(job, node, reservation)
  local is_change = job.node ~= nil
  job.node = node
  redis.call('HSET', keys.reservations(node), job.id, reservation)
  if is_only_slot(reservation) and not is_change then
    redis.call('HSETNX', keys.node_versions(), node, 0)
  else
    redis.call('HINCRBY', keys.node_versions(), node, 1)
    reservations.wake_allocators()
  end
end

function reservations.drop(job)
  if job.node then
    if not is_only_slot(redis.call('HGET', keys.reservations(job.node), job.id)) then
      preemption.give_up_room(job.id) -- Its stage may still have been waiting.
      reservations.wake_allocators()
    end
    redis.call('HDEL', keys.reservations(job.node), job.id)
    redis.call('ZREM', keys.unclaimed_reservations(), job.id)
  end
  job.node, job.reservation = nil, nil
end

-- Notes that another job has overtaken these waiting jobs, as far as the budget allows.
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
