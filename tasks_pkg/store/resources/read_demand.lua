-- Reads what a worker needs in order to choose the next job for its node.
-- Returns the node's version, its reservations, the rooms that are kept anywhere in the pool,
-- whether a ticket may be out of turn, the waiting jobs as JSON, their owners' shares, and the
-- cursors from which to read on in the queues that have many wait lists. The waiting jobs are the
-- first of each wait list that the worker supports, and (only if there is a choice to make) the
-- first with a ticket in each queue.
local budget = require('store.scripting.budget')
local capabilities = require('store.workers.capabilities')
local keys = require('store.keys')
local lacks = require('store.avoidance.lacks')
local records = require('store.jobs.records')
local reservations = require('store.resources.reservations')
local schema = require('store.schema')
local shares = require('store.sharing.shares')
local turns = require('store.sharing.turns')

local args = ...

local waiting, owners, is_listed, cursors = {}, {}, {}, {}

local function add_owner(owner)
  if not is_listed[owner] then
    is_listed[owner] = true
    table.insert(owners, owner)
  end
end

-- Adds a _Row of nodes.py.
local function add(id, queue, priority, place, owner, has_ticket, details)
  local rank = schema.PRIORITY_RANKS[priority]
  table.insert(waiting, cjson.encode({ id, queue, rank, place, owner, has_ticket, details }))
  add_owner(owner)
end

local function add_if_supported(job)
  if args.supports and not capabilities.cover(args.supports, job) then
    return
  end
  local peak, gpu_peak =
    unpack(redis.call('HMGET', keys.batch(job.batch or ''), 'peak', 'gpu_peak'))
  add(job.id, job.queue, job.priority, job.place, records.owner(job), false, {
    request = job.request,
    passes = job.passes,
    peak = tonumber(peak),
    gpu_peak = tonumber(gpu_peak),
    requires = job.requires,
    avoids = job.avoids,
    batch_lacks = job.route and lacks.as_json(job.batch) or nil,
    preemptible = job.preemptible,
    preemptions = job.preemptions,
  })
end

local function add_first_of(queue, wait_list)
  local index = keys.wait_list(wait_list)
  local id, place = unpack(redis.call('ZRANGE', index, 0, 0, 'WITHSCORES'))
  local priority, owner = turns.parse(queue, wait_list)
  if id and priority then -- The list's name says all that matters of a plain job.
    add(id, queue, priority, tonumber(place), owner, false)
  elseif id then
    records.visit(id, add_if_supported, index)
  else -- Its last job was damaged.
    redis.call('SREM', keys.resource_wait_lists(queue), wait_list)
  end
  budget.spend_on_commands(4)
end

for queue, cursor in pairs(args.cursors) do
  local is_read = false
  while not (is_read or budget.is_spent()) do
    local page = redis.call('SSCAN', keys.resource_wait_lists(queue), cursor, 'COUNT', 100)
    for _, wait_list in ipairs(page[2]) do
      add_first_of(queue, wait_list)
    end
    cursor, is_read = page[1], tonumber(page[1]) == 0
  end
  if not is_read then
    table.insert(cursors, { queue, cursor })
  end
end

local are_contested = turns.are_contested(args.queues)
local needs_tickets = are_contested or waiting[1] or not args.supports
for _, queue in ipairs(needs_tickets and args.queues or {}) do
  for priority in pairs(schema.PRIORITY_RANKS) do
    local id, place, owner = turns.first_with_ticket(queue, priority)
    if id then
      add(id, queue, priority, place, owner, true)
    end
  end
end

local reserved = redis.call('HVALS', keys.reservations(args.node))
for _, text in ipairs(reserved) do
  local reservation = cjson.decode(text)
  if reservation.waiting then
    add_owner(reservation.owner or schema.UNKNOWN_OWNER)
  end
end
return {
  reservations.version(args.node),
  reserved,
  redis.call('HVALS', keys.kept_rooms()),
  are_contested,
  '[' .. table.concat(waiting, ',') .. ']',
  owners[1] and shares.as_json(owners) or false,
  cursors,
}
