-- Removes blobs that no job refers to, except those that someone has wanted lately.
local call = require('store.scripting.call')
local chunks = require('store.blobs.chunks')
local keys = require('store.keys')

local args = ...

local function is_listed(name)
  return redis.call('ZSCORE', keys.blobs_last_used(), name)
    or redis.call('ZSCORE', keys.snapshots_last_used(), name)
end

call.allow_when_oom()
for _, name in ipairs(args.names) do
  local last_used = tonumber(redis.call('ZSCORE', args.index, name) or call.now)
  if last_used < args.unused_since then
    redis.call('ZREM', args.index, name)
    if not is_listed(name) then
      chunks.delete(keys.blob(name))
    end
  end
end
