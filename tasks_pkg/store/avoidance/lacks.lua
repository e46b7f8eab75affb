-- What workers have lacked for the jobs of a batch. It is stored in the batch's own hash.
local keys = require('store.keys')

local lacks = {}

local FIELD = 'lacks'

-- Returns a BatchLack of scheduling/avoidance.py for each worker's id, as JSON, or false for none.
function lacks.as_json(batch)
  return batch ~= nil and redis.call('HGET', keys.batch(batch), FIELD)
end

function lacks.of(batch)
  return cjson.decode(lacks.as_json(batch) or '{}')
end

-- `is_common` says that no other worker was left to try.
function lacks.add(batch, worker_id, text, is_common)
  local by_worker = lacks.of(batch)
  by_worker[worker_id] = { text = text }
  for _, lack in pairs(by_worker) do
    lack.is_common = lack.is_common or (is_common and lack.text == text)
  end
  redis.call('HSET', keys.batch(batch), FIELD, cjson.encode(by_worker))
end

function lacks.forget(batch)
  redis.call('HDEL', keys.batch(batch), FIELD)
end

return lacks
