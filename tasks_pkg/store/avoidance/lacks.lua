-- What workers have lacked for the jobs of a batch. It is a field of the batch, and goes with that.
local keys = require('store.keys')

local lacks = {}

local FIELD = 'lacks'

-- Returns what each worker has lacked, by its id, as JSON. That is false if none has.
function lacks.as_json(batch)
  return batch ~= nil and redis.call('HGET', keys.batch(batch), FIELD)
end

function lacks.of(batch)
  return cjson.decode(lacks.as_json(batch) or '{}')
end

function lacks.add(batch, worker_id, lack)
  local by_worker = lacks.of(batch)
  by_worker[worker_id] = lack
  redis.call('HSET', keys.batch(batch), FIELD, cjson.encode(by_worker))
end

function lacks.forget(batch)
  redis.call('HDEL', keys.batch(batch), FIELD)
end

return lacks
