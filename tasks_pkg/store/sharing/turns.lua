-- Keeps plain jobs from taking a turn that is not theirs. scheduling/turns.py decides whose it is.
-- Tickets are delivered first in, first out. So a queue has the tickets of only one owner at each
-- priority, and the jobs of the others wait as those that ask for resources do, with an empty
-- request. A worker's allocator then sees the first job of every owner, and chooses among them.
local keys = require('store.keys')
local records = require('store.jobs.records')
local schema = require('store.schema')
local standings = require('store.sharing.standings')
local wait_lists = require('store.resources.wait_lists')

local turns = {}

-- A reservation is claimed within moments, so only the newest matter.
local MOST_RESERVATIONS_READ = 50

local function is_fair()
  return redis.call('HGET', keys.sharing_rules(), 'order') ~= 'fifo'
end

-- Returns the id, the place and the owner of the first job that has a ticket, if any has.
function turns.first_with_ticket(queue, priority)
  local index = keys.ready(queue, priority)
  local id, place = unpack(redis.call('ZRANGE', index, 0, 0, 'WITHSCORES'))
  local owner = id and records.visit(id, records.owner, index)
  if owner then
    return id, tonumber(place), owner
  end
end

local function has_quota(job)
  return standings.of(records.owner(job)).quota ~= nil
end

local function owner_of_tickets(queue, priority)
  return select(3, turns.first_with_ticket(queue, priority))
end

-- The owner whose jobs this script has last given tickets, for each queue and priority.
local given_tickets = {}

function turns.may_have_ticket(job)
  local owner, index = records.owner(job), keys.ready(job.queue, job.priority)
  if given_tickets[index] == owner then
    return true
  end
  local first_owner = owner_of_tickets(job.queue, job.priority) or owner
  standings.of(first_owner) -- It counts as an owner even if Jobyard 0.1 submitted its jobs.
  if has_quota(job) or (first_owner ~= owner and is_fair()) then
    return false
  end
  given_tickets[index] = owner
  return true
end

local function is_shared_fairly()
  return redis.call('HLEN', keys.standings()) > 1 and is_fair()
end

local function has_rivals(queues)
  local only_owner
  for _, queue in ipairs(queues) do
    if redis.call('EXISTS', keys.resource_wait_lists(queue)) == 1 then
      return true
    end
    for priority in pairs(schema.PRIORITY_RANKS) do
      local owner = owner_of_tickets(queue, priority)
      only_owner = only_owner or owner
      if owner and owner ~= only_owner then
        return true
      end
    end
  end
  return false
end

-- Returns whether the next ticket of a worker's queues may be out of turn.
function turns.are_contested(queues)
  return is_shared_fairly() and has_rivals(queues)
end

-- Returns whether a worker has chosen a job whose ticket has yet to reach it.
local function has_promised_slot(worker_id)
  local function is_promised(job)
    return job.reservation and cjson.decode(job.reservation).worker == worker_id
  end
  local index = keys.unclaimed_reservations()
  for _, id in ipairs(redis.call('ZRANGE', index, -MOST_RESERVATIONS_READ, -1)) do
    if records.visit(id, is_promised, index) then
      return true
    end
  end
  return false
end

-- Returns whether a worker of these queues must leave it to its allocator to start a job.
function turns.must_be_chosen(job, worker_id, queues)
  return has_quota(job)
    or (is_shared_fairly() and (has_rivals(queues) or has_promised_slot(worker_id)))
end

local function prefix(queue)
  return 'turn:' .. queue .. ':'
end

function turns.wait_list(job)
  return prefix(job.queue) .. job.priority .. ':' .. records.owner(job)
end

-- Returns the priority and the owner of one of a queue's wait lists, or nil for another kind.
function turns.parse(queue, wait_list)
  local start = prefix(queue)
  if wait_list:sub(1, #start) == start then
    return wait_list:match('^(.-):(.*)$', #start + 1)
  end
end

-- Has a dispatched job that has no ticket wait for its turn.
function turns.await(job)
  wait_lists.join(job, turns.wait_list(job))
end

return turns
