-- Reads what a worker needs in order to share out its node.
-- Returns the node's version, its reservations, the first job of each wait list that the worker
-- supports, (only if there is such a job) the first job with a ticket in each queue, and the
-- cursors from which to read on in the queues that have many wait lists.
local budget = require('store.scripting.budget')
local capabilities = require('store.workers.capabilities')
local keys = require('store.keys')
local lacks = require('store.avoidance.lacks')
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
    job.requires or {},
    job.avoids or {},
    job.route and lacks.as_json(job.batch) or '{}',
  }
end

local held, with_tickets, cursors = {}, {}, {}

local function add_if_supported(job)
  if capabilities.cover(args.supports, job) then
    table.insert(held, describe(job))
  end
end

local function add_first_of(wait_list)
  local index = keys.wait_list(wait_list)
  records.visit(redis.call('ZRANGE', index, 0, 0)[1] or '', add_if_supported, index)
  budget.spend_on_commands(4)
end

for queue, cursor in pairs(args.cursors) do
  local is_read = false
  while not (is_read or budget.is_spent()) do
    local page = redis.call('SSCAN', keys.resource_wait_lists(queue), cursor, 'COUNT', 100)
    for _, wait_list in ipairs(page[2]) do
      add_first_of(wait_list)
    end
    cursor, is_read = page[1], tonumber(page[1]) == 0
  end
  if not is_read then
    table.insert(cursors, { queue, cursor })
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
return { reservations.version(args.node), reserved, held, with_tickets, cursors }
