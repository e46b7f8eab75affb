-- Publishes Celery's task events, which Flower listens to.
-- `clock` is {db, now}: the Redis database's number, and the time of the events.
local envelope = require('celery_bridge.envelope')

local events = {}

-- The sender of the events that no worker caused. Flower lists it as a worker until it is offline.
local POOL = 'jobyard'

-- The kinds of event that nobody has heard in this script, which need not be sent again.
local unheard = {}

-- Returns how many listeners heard the event.
local function publish(clock, group, name, sender, fields)
  fields.type = group .. '-' .. name
  fields.hostname = sender
  fields.timestamp = fields.timestamp or clock.now
  local route = group .. '.' .. name
  local message = envelope.encode(
    cjson.encode(fields),
    { hostname = sender },
    { delivery_tag = route, delivery_info = { exchange = 'celeryev', routing_key = route } }
  )
  return redis.call('PUBLISH', '/' .. clock.db .. '.celeryev/' .. route, message)
end

function events.count_listeners(clock)
  return publish(clock, 'pool', 'round', POOL, {})
end

-- Tells listeners a job's state. Its row has the job's id, whichever ticket is current.
-- Takes {id, name, owner, label, queue, status, detail, traceback, retries, worker, started,
-- runtime}.
-- With `started`, the start of the attempt is told too. `worker` is nil if no live worker did this.
-- `steps_back` is for a return to the queue, which Flower accepts only after a retry.
function events.announce(clock, task, steps_back)
  local worker = task.worker or POOL
  local args = task.owner and '(owner: ' .. task.owner .. ')' or '()' -- Flower lists this field.
  local is_pool_listed = false

  local function send(name, sender, fields)
    if unheard[name] then
      return
    end
    fields.uuid, fields.name, fields.routing_key = task.id, task.name, task.queue
    fields.args, fields.kwargs, fields.retries = args, task.label, task.retries
    unheard[name] = publish(clock, 'task', name, sender, fields) == 0
    if sender == POOL and name ~= 'sent' and not unheard[name] then
      is_pool_listed = true
    end
  end

  if steps_back then
    send('retried', POOL, {})
  end
  if task.started then
    send('received', worker, { timestamp = task.started })
    send('started', worker, { timestamp = task.started })
  end
  -- Only Celery's own states are sent. Flower ranks any other above REVOKED, and would stay on it.
  if task.status == 'queued' or (task.status == 'created' and steps_back) then
    send('sent', POOL, {})
  elseif task.status == 'completed' then
    send('succeeded', worker, { result = task.detail, runtime = task.runtime })
  elseif task.status == 'failed' then
    local fields = { result = task.detail, exception = task.detail, traceback = task.traceback }
    send('failed', worker, fields)
  elseif task.status == 'stopped' then
    send('revoked', worker, { exception = task.detail })
  end
  if is_pool_listed then
    publish(clock, 'worker', 'offline', POOL, {})
  end
end

return events
