-- Replaces a curve by its outline, now that a file has its points. If the curve has changed, gone
-- or been moved since it was read, the file goes to the trash instead.
local call = require('store.scripting.call')
local curves = require('store.outputs.curves')
local keys = require('store.keys')
local trash = require('store.outputs.trash')

local args = ...

local output, name = args.output, args.metric

call.allow_when_oom()
if redis.call('ZREM', keys.orphaned_uploads(), output .. '/' .. args.token) == 0 then
  return -- This is a repeat, or it comes so late that a prune has deleted the file.
end
local host = redis.call('HGET', keys.long_curves(), output)
local is_current = host
  and redis.call('HGET', keys.metrics(output), name) == args.summary
  and curves.is_long(output, name)
if not is_current then
  trash.add(args.file)
  return
end
trash.add(redis.call('HGET', keys.curve_files(output), name))
redis.call('HSET', keys.curve_files(output), name, args.file)
redis.call('HSET', keys.moved_points(output), name, args.length)
redis.call('SET', keys.curve(output, name), args.outline_points)
redis.call('SET', keys.curve_times(output, name), args.outline_times)
redis.call('ZADD', keys.host_curves(host), call.now, output)
