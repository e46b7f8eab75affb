-- Counts the jobs that share an output, a log or a spec template. The first one is not counted.
local keys = require('store.keys')

local refcounts = {}

local STORED_KINDS = { output = 'output:', log = 'log:', template = 'mold:' }

function refcounts.share(kind, name)
  redis.call('HINCRBY', keys.refcounts(), STORED_KINDS[kind] .. name, 1)
end

function refcounts.count(kind, name)
  return 1 + tonumber(redis.call('HGET', keys.refcounts(), STORED_KINDS[kind] .. name) or 0)
end

-- Returns whether that was the last reference.
function refcounts.release(kind, name)
  local field = STORED_KINDS[kind] .. name
  local others = redis.call('HINCRBY', keys.refcounts(), field, -1)
  if others <= 0 then
    redis.call('HDEL', keys.refcounts(), field)
  end
  return others < 0
end

return refcounts
