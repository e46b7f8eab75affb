-- Writes tickets, the Celery tasks that deliver jobs, to the broker's lists.
-- Scripts write them so that a crash never leaves a record without its ticket, and so that a job
-- can return to the front of its queue, where kombu cannot publish.
local envelope = require('celery_bridge.envelope')
local formats = require('celery_bridge.formats')

local tickets = {}

local DROPPED_AT_ONCE = 5

local function broker_list(queue, priority)
  local step = formats.PRIORITY_STEPS[priority]
  return step == 0 and queue or queue .. formats.PRIORITY_SEPARATOR .. step
end

local blocked_queues = {}

-- Returns whether another program has a key with the name of one of a queue's lists.
function tickets.is_blocked(queue)
  if blocked_queues[queue] == nil then
    blocked_queues[queue] = false
    for priority in pairs(formats.PRIORITY_STEPS) do
      local kind = redis.call('TYPE', broker_list(queue, priority)).ok
      blocked_queues[queue] = blocked_queues[queue] or (kind ~= 'list' and kind ~= 'none')
    end
  end
  return blocked_queues[queue]
end

-- A worker discards a task whose id was once revoked, so each ticket of a job has its own id.
function tickets.id(job_id, number)
  return number == 1 and job_id or job_id .. formats.TICKET_SEPARATOR .. number
end

-- Takes {id, job_id, name, label, place, queue, priority, to_front}.
function tickets.push(ticket)
  local headers = {
    lang = 'py',
    task = formats.TICKET_TASK,
    id = ticket.id,
    root_id = ticket.job_id,
    retries = 0,
    shadow = ticket.name,
    argsrepr = '()',
    kwargsrepr = ticket.label,
    place = ticket.place,
  }
  local properties = {
    correlation_id = ticket.id,
    delivery_tag = ticket.id,
    delivery_mode = 2,
    priority = formats.PRIORITY_STEPS[ticket.priority],
    delivery_info = { exchange = '', routing_key = ticket.queue },
  }
  local message = envelope.encode('[["' .. ticket.job_id .. '"],{},{}]', headers, properties)
  local command = ticket.to_front and 'RPUSH' or 'LPUSH'
  -- In a blocked queue the ticket is lost, and the monitor sends another once the key has gone.
  redis.pcall(command, broker_list(ticket.queue, ticket.priority), message)
end

-- Returns the place of the ticket that a worker would get next. That is '+inf' if the list is
-- empty, and nil if the queue is blocked or the next message is not a ticket.
function tickets.next_place(queue, priority)
  if tickets.is_blocked(queue) then
    return nil
  end
  local message = redis.call('LINDEX', broker_list(queue, priority), -1)
  if not message then
    return '+inf'
  end
  local headers = envelope.headers_of(message)
  return headers and tonumber(headers.place)
end

-- Drops a few tickets from the front of a list, for as long as their places are before `place`.
function tickets.drop_before(queue, priority, place)
  for _ = 1, DROPPED_AT_ONCE do
    local next_place = tickets.next_place(queue, priority)
    if type(next_place) ~= 'number' or next_place >= place then
      return
    end
    redis.call('RPOP', broker_list(queue, priority))
  end
end

return tickets
