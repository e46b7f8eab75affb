-- Reads what a worker needs in order to share out its node.
-- Returns the node's version, its reservations, the first job of each wait list that the worker
-- supports, and (only if there is such a job) the first job with a ticket in each queue.
local capabilities = require('store.workers.capabilities')
local keys = require('store.keys')
local records = require('store.jobs.records')
local reservations = require('store.resources.reservations')
local schema = require('store.schema')

local args = ...

local function describe(job)
  local peak, gpu_peak =
    unpack(redis.call('HMGET', keys.batch(job.batch or ''), 'peak', 'gpu_peak'))
  return {
    job.id,
    job.request,
    job.queue,
    schema.PRIORITY_RANKS[job.priority],
    job.place,
    job.passes or 0,
    tonumber(peak or 0),
    tonumber(gpu_peak or 0),
  }
end

local held, with_tickets = {}, {}
for _, queue in ipairs(args.queues) do
  for _, wait_list in ipairs(redis.call('SMEMBERS', keys.resource_wait_lists(queue))) do
    local job = records.load(redis.call('ZRANGE', keys.wait_list(wait_list), 0, 0)[1])
    if capabilities.cover(args.supports, job) then
      table.insert(held, describe(job))
    end
  end
end
if #held > 0 then
  for _, queue in ipairs(args.queues) do
    for priority, rank in pairs(schema.PRIORITY_RANKS) do
      local place = redis.call('ZRANGE', keys.ready(queue, priority), 0, 0, 'WITHSCORES')[2]
      if place then
        table.insert(with_tickets, { rank, queue, tonumber(place) })
      end
    end
  end
end
local reserved = redis.call('HVALS', keys.reservations(args.node))
return { reservations.version(args.node), reserved, held, with_tickets }
