-- Writes and frees the histories of metrics.
-- A curve that has moved to the file store leaves its outline in its keys. An attempt that goes on
-- from there writes each point at its usual offset, so it needs to know nothing of the move.
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local keys = require('store.keys')
local schema = require('store.schema')
local trash = require('store.outputs.trash')

local curves = {}

local function cut_moved_points(output, name, length)
  if length < tonumber(redis.call('HGET', keys.moved_points(output), name) or 0) then
    redis.call('HSET', keys.moved_points(output), name, length)
  end
end

-- Takes an EncodedMetric of attempts/scripts.py.
function curves.write(output, metric)
  redis.call('HSET', keys.metrics(output), metric.name, metric.summary)
  if metric.overwrites then
    cut_moved_points(output, metric.name, metric.start)
  end
  if metric.points ~= '' then
    local points, times = keys.curve(output, metric.name), keys.curve_times(output, metric.name)
    redis.call('SETRANGE', points, metric.start * schema.POINT_SIZE, metric.points)
    redis.call('SETRANGE', times, metric.start * schema.TIME_SIZE, metric.times)
  end
end

function curves.is_long(output, name)
  budget.spend_on_commands(1)
  return redis.call('STRLEN', keys.curve(output, name)) > schema.LONG_CURVE * schema.POINT_SIZE
end

-- Returns the name of one of an output's long curves, if it has any.
function curves.find_long(output)
  for _, name in ipairs(redis.call('HKEYS', keys.metrics(output))) do
    if curves.is_long(output, name) then
      return name
    end
  end
end

function curves.withdraw(output)
  local host = redis.call('HGET', keys.long_curves(), output)
  if host then
    redis.call('HDEL', keys.long_curves(), output)
    redis.call('ZREM', keys.host_curves(host), output)
  end
end

-- Asks for an output's long curves to be moved. No attempt may be writing to it.
-- Only the workers on the host of its last attempt are asked. One elsewhere may have a file store
-- that the job's readers cannot reach, such as a laptop's folder.
function curves.offer(output, attempt)
  if attempt and curves.find_long(output) then
    local host = attempt.worker:match('[^@]*$')
    curves.withdraw(output)
    redis.call('HSET', keys.long_curves(), output, host)
    redis.call('ZADD', keys.host_curves(host), call.now, output)
  end
end

function curves.free(output)
  for _, name in ipairs(redis.call('HKEYS', keys.metrics(output))) do
    redis.call('UNLINK', keys.curve(output, name), keys.curve_times(output, name))
    budget.spend_on_commands(1)
  end
  trash.add_all(redis.call('HVALS', keys.curve_files(output)))
  curves.withdraw(output)
  redis.call('UNLINK', keys.metrics(output), keys.curve_files(output), keys.moved_points(output))
end

return curves
