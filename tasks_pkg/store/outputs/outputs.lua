-- Writes and frees what attempts produce: results, logs, metrics and files.
local backlog = require('store.backlog.backlog')
local budget = require('store.scripting.budget')
local curves = require('store.outputs.curves')
local keys = require('store.keys')
local own_curves = require('store.outputs.own_curves')
local records = require('store.jobs.records')
local refcounts = require('store.outputs.refcounts')
local trash = require('store.outputs.trash')

local outputs = {}

local DISCARDED_AT_ONCE = 100

function outputs.get_field(job, name)
  return job.output and redis.call('HGET', keys.output(job.output), name) or nil
end

function outputs.set_fields(job, fields)
  local words = {}
  for name, value in pairs(fields) do
    table.insert(words, name)
    table.insert(words, value)
  end
  if #words > 0 then
    redis.call('HSET', keys.output(job.output), unpack(words))
  end
end

-- A log is its parts in the file store, then its tail, then its open line. A new part replaces all
-- of the tail that comes before `text.offset`.
local function append_to_log(token, text)
  local tail_start = tonumber(redis.call('HGET', keys.log(token), 'start') or 0)
  if text.part and tail_start < text.offset then
    tail_start = text.offset
    redis.call('RPUSH', keys.log_parts(token), text.part)
    redis.call('UNLINK', keys.log_tail(token))
  end
  redis.call('SETRANGE', keys.log_tail(token), text.offset - tail_start, text.data)
  redis.call('HSET', keys.log(token), 'start', tail_start, 'open', text.open_line)
end

-- Adds an EncodedDelta of attempts/scripts.py to the job's last attempt. Offsets make this safe to
-- repeat.
function outputs.append(job, delta)
  if delta.log then
    append_to_log(records.last_attempt(job).token, delta.log)
  end
  if delta.step then
    redis.call('HSET', keys.metrics(job.output), 'step', delta.step)
  end
  for _, metric in ipairs(delta.metrics) do
    curves.write(job.output, metric)
  end
end

-- Returns the content of a JobFile, if one is given and has any. A link is not decoded, because
-- cjson refuses a target that is not UTF-8.
function outputs.content_of(file)
  return file and file:find('"content":', 1, true) and cjson.decode(file).content or nil
end

-- Puts the content of a JobFile in the trash.
function outputs.discard_file(file)
  local content = outputs.content_of(file)
  trash.add(content and cjson.encode(content))
end

-- Makes a step of the backlog that calls `discard_some` with a key until that has gone.
local function emptying(key_of, discard_some)
  return function(name)
    while redis.call('EXISTS', key_of(name)) == 1 do
      if budget.is_spent() then
        return 0
      end
      discard_some(key_of(name))
    end
  end
end

local function discard_some_parts(key)
  local parts = redis.call('LPOP', key, DISCARDED_AT_ONCE)
  trash.add_all(parts)
  budget.spend_on_commands(#parts)
end

local function discard_some_files(key)
  local files = redis.call('HRANDFIELD', key, DISCARDED_AT_ONCE, 'WITHVALUES')
  for index = 1, #files, 2 do
    outputs.discard_file(files[index + 1])
    redis.call('HDEL', key, files[index])
  end
  budget.spend_on_commands(2 * #files)
end

backlog.register('log_parts', emptying(keys.log_parts, discard_some_parts))
backlog.register('files', emptying(keys.files, discard_some_files))

function outputs.free_log(token)
  budget.spend_on_commands(4)
  if refcounts.release('log', token) then
    redis.call('UNLINK', keys.log(token), keys.log_tail(token))
    if redis.call('EXISTS', keys.log_parts(token)) == 1 then
      backlog.add('log_parts', token)
    end
  end
end

-- Takes away a job's result or failure, metrics and files, and any logs that it only shares.
function outputs.free(job)
  for _, attempt in ipairs(job.source and job.source.attempts or {}) do
    outputs.free_log(attempt.token)
  end
  own_curves.free(job)
  local output = job.output
  job.output, job.source = nil, nil
  if not output or not refcounts.release('output', output) then
    return
  end
  curves.free(output)
  if redis.call('EXISTS', keys.files(output)) == 1 then
    backlog.add('files', output)
  end
  trash.add(redis.call('HGET', keys.output(output), 'stored'))
  redis.call('UNLINK', keys.output(output))
end

-- Gives a job the output and the logs of `source`. Either job can then be deleted on its own.
function outputs.share(job, source)
  local attempts = records.counted_attempts(source)
  refcounts.share('output', source.output)
  for _, attempt in ipairs(attempts) do
    refcounts.share('log', attempt.token)
  end
  outputs.free(job)
  job.output, job.source = source.output, { id = source.id, attempts = attempts }
end

return outputs
