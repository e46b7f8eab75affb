-- Reads and writes a job's entry in Celery's result backend.
local formats = require('celery_bridge.formats')

local backend = {}

local CELERY_STATES = {
  created = 'PENDING',
  queued = 'PENDING',
  running = 'STARTED',
  stopping = 'STOPPING',
  completed = 'SUCCESS',
  failed = 'FAILURE',
  stopped = 'REVOKED',
}

local function entry_key(job_id)
  return formats.BACKEND_PREFIX .. job_id
end

local function json_or_null(value)
  return value and cjson.encode(value) or 'null'
end

local function exception(module, name, message)
  return cjson.encode({ exc_module = module, exc_type = name, exc_message = { message } })
end

local function result_of(task)
  if task.status == 'completed' then
    return task.result_json
  elseif task.status == 'failed' then
    return exception('tasks_pkg.model.errors', 'JobFailed', task.detail)
  elseif task.status == 'stopped' then
    return exception('celery.exceptions', 'TaskRevokedError', task.detail)
  end
  return 'null'
end

-- Takes {id, status, detail, result_json, traceback, date_done}.
function backend.write(task)
  -- The result is JSON already, and may be large, so it is not decoded and encoded again.
  local entry = table.concat({
    '{"status":"' .. CELERY_STATES[task.status] .. '"',
    '"task_id":"' .. task.id .. '"',
    '"date_done":' .. json_or_null(task.date_done),
    '"children":null',
    '"traceback":' .. json_or_null(task.traceback),
    '"result":' .. result_of(task) .. '}',
  }, ',')
  redis.call('SET', entry_key(task.id), entry)
  redis.call('PUBLISH', entry_key(task.id), entry)
end

function backend.delete(job_id)
  redis.call('UNLINK', entry_key(job_id))
end

-- Returns the entry's state, which any Celery client may have written, or nil if it is unreadable.
function backend.read_state(job_id)
  local entry = redis.pcall('GET', entry_key(job_id))
  if not entry then
    return 'PENDING'
  end
  local readable, state = pcall(function()
    return cjson.decode(entry).status
  end)
  return readable and type(state) == 'string' and state or nil
end

function backend.is_forgotten(state)
  return state == 'PENDING'
end

-- Returns the {cause, detail} of the stop that a state asks of an unfinished job, if it does.
function backend.stop_order(state)
  local detail = state and 'Its status in Celery was set to ' .. state .. '.'
  if state == 'STOPPING' then
    return { cause = 'stopped', detail = detail }
  elseif state == 'SUCCESS' or state == 'FAILURE' or state == 'REVOKED' then
    return { cause = 'status_changed', detail = detail }
  end
end

return backend
