-- Puts some of a set's failed shards back, with fresh retries.
-- Returns 'ok' or 'superseded'.
local call = require('store.scripting.call')
local keys = require('store.keys')
local sets = require('store.shards.sets')

local args = ...

if sets.is_superseded(args.job, args.holder) then
  return 'superseded'
elseif not call.was_applied(args.request_id) then
  call.mark_applied(args.request_id)
  for _, shard in ipairs(args.shards) do
    if redis.call('HDEL', keys.shards_failed(args.set), shard) == 1 then
      sets.add_to_do(args.set, shard)
    end
  end
  sets.notify(args.set)
end
return 'ok'
