-- Loads and saves a job's state. Its fields are those of JobState in model/record.py: any other
-- name is an error, and a field that is stored under another name is translated here.
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local keys = require('store.keys')
local own_curves = require('store.outputs.own_curves')
local schema = require('store.schema')

local records = {}

local function stored_name(name)
  return schema.JOB_FIELDS[name] or error('A job has no field ' .. tostring(name), 3)
end

local JOB = {
  __index = function(job, name)
    return job._stored[stored_name(name)]
  end,
  __newindex = function(job, name, value)
    job._stored[stored_name(name)] = value
  end,
}

local function decode(text)
  budget.spend(0.1)
  budget.spend_on_text(text)
  return setmetatable({ _stored = cjson.decode(text) }, JOB)
end

function records.new(fields)
  local job = setmetatable({ _stored = {} }, JOB)
  for name, value in pairs(fields) do
    job[name] = value
  end
  return job
end

-- Returns nil if there is no such job.
function records.load(id)
  local text = redis.call('HGET', keys.job(id), 'head')
  return text and decode(text) or nil
end

-- cjson cannot tell an empty list from an empty map, so a field holds nil in place of either.
-- Fields that only a later Jobyard knows are written back as they were.
function records.save(job)
  local text = cjson.encode(job._stored)
  budget.spend(0.9)
  budget.spend_on_text(text)
  redis.call('HSET', keys.job(job.id), 'head', text)
end

-- Calls `action` with a job, if it exists, and returns what that gives. A damaged record is noted
-- for `doctor` and passed over, so that it does not keep the script from the other jobs. A job that
-- cannot be loaded is taken off the `work_list`, if one is given.
function records.visit(id, action, work_list)
  local is_sound, job = pcall(records.load, id)
  local result = job
  if is_sound and job then
    is_sound, result = pcall(action, job)
  elseif work_list then
    redis.call('ZREM', work_list, id)
  end
  if is_sound then
    return result
  end
  budget.spend(1)
  redis.call('HSET', keys.damaged(), id, tostring(type(result) == 'table' and result.err or result))
end

function records.is_active(job)
  return schema.ACTIVE[job.status] or false
end

function records.is_final(job)
  return schema.FINAL[job.status] or false
end

function records.owner(job)
  return job.owner or schema.UNKNOWN_OWNER
end

function records.last_attempt(job)
  return job.attempts and job.attempts[#job.attempts]
end

-- Returns whether `token` is that of the job's open attempt. Every write of a worker checks this.
function records.is_owned(job, token)
  return records.is_active(job) and records.last_attempt(job).token == token
end

function records.load_if_owned(id, token)
  local job = records.load(id)
  return job and records.is_owned(job, token) and job or nil
end

-- Returns the attempts that made the job's output: its own, or for a cache hit its source's.
function records.counted_attempts(job)
  local counted = {}
  for _, attempt in ipairs(job.source and job.source.attempts or job.attempts or {}) do
    if attempt.output == job.output then
      table.insert(counted, attempt)
    end
  end
  return counted
end

-- Returns the seconds for which the counted attempts have run.
function records.elapsed(job)
  local seconds = 0
  for _, attempt in ipairs(records.counted_attempts(job)) do
    seconds = seconds + (attempt.ended or call.now) - attempt.started
  end
  return seconds
end

-- Returns the indexes, scored by `seq`, that list a job whatever its status.
function records.indexes(job)
  local indexes = { keys.jobs(), keys.by_queue(job.queue), keys.by_project(job.project) }
  for _, tag in ipairs(job.tags or {}) do
    table.insert(indexes, keys.by_tag(tag))
  end
  return indexes
end

-- Moves a job that has no ticket to a queue, which may be its own.
function records.move(job, queue)
  if queue ~= job.queue then
    redis.call('ZREM', keys.by_queue(job.queue), job.id)
    redis.call('ZADD', keys.by_queue(queue), job.seq, job.id)
    job.queue = queue
  end
end

-- Returns what `decode_record` in records.py takes, or an empty list if there is no such job.
-- A caller that has the job as it is saved passes that too, which saves decoding it again.
function records.read(id, job)
  local state, overrides = unpack(redis.call('HMGET', keys.job(id), 'head', 'spec'))
  if not state then
    return {}
  end
  job = job or decode(state)
  local counted_tokens = {}
  for _, attempt in ipairs(records.counted_attempts(job)) do
    table.insert(counted_tokens, attempt.token)
  end
  local template = redis.call('HGET', keys.spec_templates(), job.template)
  local metrics = job.output and redis.call('HGETALL', keys.metrics(job.output)) or {}
  own_curves.add_to(metrics, job)
  budget.spend(0.3)
  budget.spend_on_text(template or '')
  budget.spend_on_text(overrides or '')
  budget.spend_on_commands(#metrics / 4)
  return {
    state,
    template,
    overrides,
    metrics,
    counted_tokens,
    tostring(records.elapsed(job)),
    tostring(call.now),
  }
end

return records
