-- Notes that blobs are wanted now, which keeps them from being pruned for a while.
-- Returns the names of those whose bytes are not in Redis.
local call = require('store.scripting.call')
local keys = require('store.keys')

local args = ...

local PRECISION_SECONDS = 60

call.allow_when_oom()
local missing = {}
for _, name in ipairs(args.names) do
  local last_used = tonumber(redis.call('ZSCORE', args.index, name) or 0)
  if last_used < call.now - PRECISION_SECONDS then
    redis.call('ZADD', args.index, call.now, name)
  end
  if redis.call('HEXISTS', keys.blob(name), 'size') == 0 then
    table.insert(missing, name)
  end
end
return missing
