-- The cache's entries. A key has a few of them, one for each version of the code and packages.
local keys = require('store.keys')

local entries = {}

local VERSIONS_KEPT = 5

-- Returns a key's entries, newest first.
function entries.under(cache_key)
  local found = {}
  for _, text in ipairs(redis.call('HVALS', keys.cache_bucket(cache_key))) do
    table.insert(found, cjson.decode(text))
  end
  table.sort(found, function(a, b)
    return a.order > b.order
  end)
  return found
end

function entries.save(cache_key, entry)
  redis.call('HSET', keys.cache_bucket(cache_key), entry.job, cjson.encode(entry))
end

local function remove(cache_key, job_id)
  redis.call('ZREM', keys.cached_jobs(), job_id)
  redis.call('HDEL', keys.cache_bucket(cache_key), job_id)
end

-- Makes an entry for a completed job, under the job's key. `reads` names the blob of what it read.
function entries.add(job, reads)
  local kept = 1
  for _, entry in ipairs(entries.under(job.key)) do
    local is_alike = entry.code == job.code and entry.reads == reads
    if job.cache == 'refresh' or is_alike or kept >= VERSIONS_KEPT then
      remove(job.key, entry.job)
    else
      kept = kept + 1
    end
  end
  entries.save(job.key, {
    job = job.id,
    output = job.output,
    code = job.code,
    environment_digest = job.environment_digest,
    reads = reads,
    hits = 0,
    order = redis.call('INCR', keys.sequence()),
  })
  redis.call('ZADD', keys.cached_jobs(), job.seq, job.id)
  redis.call('ZADD', keys.cached_by_target(job.target), job.seq, job.id)
  redis.call('HDEL', keys.latest_by_cache_key(), job.key)
end

-- Removes the entry that a job made or came from, and returns whether there was one.
function entries.forget(job)
  local id = job.source and job.source.id or job.id
  local text = job.key and redis.call('HGET', keys.cache_bucket(job.key), id)
  if not text or cjson.decode(text).output ~= job.output then
    return false
  end
  remove(job.key, id)
  return true
end

return entries
