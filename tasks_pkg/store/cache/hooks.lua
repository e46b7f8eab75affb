-- Completes jobs from the cache, and holds a job while an identical one is in flight.
-- Only Python can tell whether an entry from another snapshot fits a job, by comparing source
-- files. Its answer is the `decision`, a CacheDecision of entries.py.
local admission = require('store.lifecycle.admission')
local backlog = require('store.backlog.backlog')
local entries = require('store.cache.entries')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local own_curves = require('store.outputs.own_curves')
local queueing = require('store.lifecycle.queueing')
local records = require('store.jobs.records')
local schema = require('store.schema')
local status = require('store.lifecycle.status')
local wait_lists = require('store.resources.wait_lists')

local MOST_ALIKE = 20

local function followers_of(leader_id)
  return 'job:' .. leader_id
end

-- Returns whether a job would get the same packages as another job or an entry.
-- Packages do not count for a job that has a `version`.
local function has_packages_of(job, other)
  return job.code == '' or job.environment_digest == other.environment_digest
end

local function remove_if_ours(job, hash, field)
  if redis.call('HGET', hash, field) == job.id then
    redis.call('HDEL', hash, field)
  end
end

local function set_key(job, cache_key)
  if job.key and job.key ~= cache_key then
    remove_if_ours(job, keys.latest_by_cache_key(), job.key)
    remove_if_ours(job, keys.in_flight(job.key), job.code)
  end
  job.key = cache_key
end

local function complete_from(job, entry, curves)
  local source = records.load(entry.job)
  outputs.share(job, source)
  if curves then
    own_curves.write(job, curves)
  end
  job.miss = nil
  entry.hits = entry.hits + 1
  entries.save(job.key, entry)
  redis.call('HINCRBY', keys.savings(), 'hits', 1)
  redis.call('HINCRBY', keys.savings(), 'milliseconds', math.floor(1000 * records.elapsed(job)))
  status.set(job, 'completed', 'completed', source.detail)
end

-- Completes the job from an entry of another key. It takes that key, by which a reset finds it.
local function try_other_key(job, decision)
  for _, entry in ipairs(entries.under(decision.accepted_key)) do
    if entry.job == decision.accept then
      set_key(job, decision.accepted_key)
      complete_from(job, entry, decision.own_curves)
      return true
    end
  end
  return false
end

-- Completes the job if the accepted entry still exists, and returns whether it did.
local function try_hit(job, decision)
  if decision.accepted_key then
    return try_other_key(job, decision)
  end
  for _, entry in ipairs(entries.under(job.key)) do
    -- An entry of the very same snapshot may have been made since Python looked.
    local is_new = decision.rejected and not decision.rejected[entry.job]
    local is_same = entry.code == job.code and has_packages_of(job, entry)
    if entry.job == decision.accept or (is_new and is_same) then
      complete_from(job, entry)
      return true
    end
  end
  return false
end

-- A job waits only for one that runs, or that will get a worker no later than itself.
local function is_worth_following(job, leader, claiming)
  if not has_packages_of(job, leader) then
    return false
  elseif leader.status == 'running' then
    return true
  elseif claiming or leader.queue ~= job.queue or leader.owner ~= job.owner then
    return false
  end
  local is_dispatched = leader.ticket
    or (leader.hold == 'resources' and wait_lists.own_request(leader) == job.request)
  return is_dispatched
    and schema.PRIORITY_RANKS[leader.priority] <= schema.PRIORITY_RANKS[job.priority]
end

-- Holds the job if an identical one is in flight, and returns whether it did.
local function try_follow(job, decision, claiming)
  for _, code in ipairs({ job.code, unpack(decision.alike or {}, 1, MOST_ALIKE) }) do
    local id = redis.call('HGET', keys.in_flight(job.key), code)
    local leader = id and id ~= job.id and records.load(id)
    if leader and is_worth_following(job, leader, claiming) then
      queueing.hold(job, 'identical', followers_of(id))
      job.awaited = id
      return true
    end
  end
  return false
end

-- The followers share the leader's result, or else the first of them takes over.
backlog.register('followers', function(leader_id, cursor)
  local index = keys.wait_list(followers_of(leader_id))
  local leader = records.load(leader_id)

  local function release(job)
    local decision = {}
    -- The backlog may have news of the job's dependencies, which would make its key out of date.
    local has_current_key = not job.after or backlog.is_empty()
    if leader and leader.status == 'completed' and leader.code == job.code and has_current_key then
      decision.accept = leader.source and leader.source.id or leader.id
    end
    admission.reconsider(job, decision)
  end

  return backlog.walk(index, cursor, function(id)
    records.visit(id, release, index)
  end)
end)

local function leave_cache(job)
  set_key(job, nil)
  job.miss, job.uncached = nil, nil
  if job.target then
    redis.call('ZREM', keys.cached_by_target(job.target), job.id)
  end
end

hooks.on('completes_at_submission', function(job, decision)
  if job.after or not decision.accept then
    return false
  end
  job.key = decision.key
  return try_hit(job, decision)
end)

hooks.on('keeps_back', function(job, context)
  local decision = context.decision or {}
  if job.cache and decision.key then
    set_key(job, decision.key)
    job.miss = decision.miss or job.miss
  end
  if not job.key then
    return false
  elseif job.cache == 'on' and try_hit(job, decision) then
    return true
  end
  redis.call('HSET', keys.latest_by_cache_key(), job.key, job.id)
  return job.cache == 'on' and try_follow(job, decision, context.claimant ~= nil)
end)

-- The worker need not look if the job itself is all that it could find under the key.
hooks.on('needs_decision', function(job)
  if not job.cache then
    return false
  elseif not job.key or job.after or redis.call('EXISTS', keys.cache_bucket(job.key)) == 1 then
    return true
  end
  local in_flight = redis.call('HVALS', keys.in_flight(job.key))
  return #in_flight > 1 or (#in_flight == 1 and in_flight[1] ~= job.id)
end)

hooks.on('dispatched', function(job)
  if job.key then
    redis.call('HSETNX', keys.in_flight(job.key), job.code, job.id)
  end
end)

hooks.on('claimed', function(job)
  if job.key then
    redis.call('HSET', keys.in_flight(job.key), job.code, job.id)
  end
end)

hooks.on('no_longer_in_flight', function(job)
  if job.key then
    remove_if_ours(job, keys.in_flight(job.key), job.code)
  end
  if job.cache and redis.call('EXISTS', keys.wait_list(followers_of(job.id))) == 1 then
    backlog.add('followers', job.id)
  end
end)

hooks.on('inputs_changed', function(job)
  set_key(job, nil)
end)

hooks.on('completed', function(job, report)
  if job.cache then
    local entry = report.cache_entry
    job.uncached = entry.problem
    if entry.key and #job.attempts > 1 and outputs.get_field(job, 'pruned') then
      job.uncached = 'A prune has dropped files of an earlier attempt.'
    elseif entry.key then
      set_key(job, entry.key)
      entries.add(job, entry.reads)
    end
  end
end)

hooks.on('reset', function(job)
  entries.forget(job)
  leave_cache(job)
end)

hooks.on('deleted', function(job)
  if not job.source then -- Deleting a hit leaves the entry that it came from.
    entries.forget(job)
  end
  leave_cache(job)
end)

hooks.on('unreadable_deleted', function(id)
  backlog.add('followers', id)
end)
