-- Keeps a batch's indexes, holds its jobs for a pause or max_parallel, and lets jobs depend on it.
local admission = require('store.lifecycle.admission')
local backlog = require('store.backlog.backlog')
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local dependencies = require('store.dependencies.dependencies')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')
local limits = require('store.lifecycle.limits')
local schema = require('store.schema')
local sets = require('store.shards.sets')
local states = require('store.dependencies.states')

-- The field of a batch that holds the state which its dependents last saw.
local NOTIFIED_STATE = 'standing'

local function has_member(batch, status)
  return redis.call('EXISTS', keys.members_by_status(batch, status)) == 1
end

local function read_state(dependency)
  local batch = dependency.id
  budget.spend_on_commands(10)
  if redis.call('EXISTS', keys.batch(batch)) == 0 then
    return 'deleted'
  end
  for status, is_final in pairs(schema.FINAL) do
    if not is_final and has_member(batch, status) then
      return 'waiting'
    end
  end
  if redis.call('ZCARD', keys.members(batch)) < dependency.size then
    return 'partly deleted'
  elseif has_member(batch, 'failed') then
    return 'failed'
  elseif has_member(batch, 'stopped') then
    return 'stopped'
  end
  -- Consumers complete even if shards have failed or are left, which a later step must not miss.
  local set = redis.call('HGET', keys.batch(batch), 'shards')
  return set and sets.exists(set) and sets.state(set) or 'completed'
end

-- Dependents are looked at only when the batch as a whole changes, not for each of its jobs.
backlog.register('batch', function(batch)
  local state = read_state({ id = batch, size = 0 }) .. redis.call('ZCARD', keys.members(batch))
  if state ~= redis.call('HGET', keys.batch(batch), NOTIFIED_STATE) then
    if redis.call('EXISTS', keys.batch(batch)) == 1 then
      redis.call('HSET', keys.batch(batch), NOTIFIED_STATE, state)
    end
    dependencies.notify(batch)
  end
end)

local function notify_dependents(batch)
  if redis.call('EXISTS', keys.dependents(batch)) == 1 then
    -- A dependent may have seen a state that the stored task never will.
    if backlog.has_stored('batch', batch) then
      redis.call('HDEL', keys.batch(batch), NOTIFIED_STATE)
    end
    backlog.add('batch', batch)
  end
end

local function hold_reason(batch, job)
  local paused, paused_until, max_parallel =
    unpack(redis.call('HMGET', keys.batch(batch), 'paused', 'paused_until', 'max_parallel'))
  if paused or tonumber(paused_until or 0) > call.now then
    return 'batch_paused'
  end
  local admitted = keys.admitted(batch)
  local is_full = max_parallel and redis.call('SCARD', admitted) >= tonumber(max_parallel)
  if is_full and not (job and redis.call('SISMEMBER', admitted, job.id) == 1) then
    return 'max_parallel'
  end
end

local function remove_if_empty(batch)
  local name = redis.call('HGET', keys.batch(batch), 'name')
  if name and redis.call('EXISTS', keys.members(batch)) == 0 then
    redis.call('ZREM', keys.batches(), batch)
    redis.call('ZREM', keys.batches_by_name(name), batch)
    redis.call('UNLINK', keys.batch(batch), keys.batch_events(batch))
  end
end

local function count_as_admitted(job)
  redis.call('SADD', keys.admitted(job.batch), job.id)
end

-- Attaches a handler that is called only for jobs in a batch.
local function on_member(name, handler)
  hooks.on(name, function(job, ...)
    if job.batch then
      handler(job, ...)
    end
  end)
end

states.register('batch', read_state)

limits.register({
  kind = 'batch',
  group_of = function(job)
    return job.batch
  end,
  hold_reason = hold_reason,
})

hooks.on('submitted', function(job)
  for _, dependency in ipairs(job.after or {}) do
    if dependency.kind == 'batch' then
      redis.call('HDEL', keys.batch(dependency.id), NOTIFIED_STATE)
    end
  end
end)

on_member('submitted', function(job)
  redis.call('ZADD', keys.members(job.batch), job.index, job.id)
end)

on_member('status_changed', function(job, previous)
  if previous then
    redis.call('ZREM', keys.members_by_status(job.batch, previous), job.id)
  end
  redis.call('ZADD', keys.members_by_status(job.batch, job.status), job.seq, job.id)
  if dependencies.are_affected(job, previous) then
    notify_dependents(job.batch)
  end
end)

on_member('dispatched', count_as_admitted)

on_member('claimed', count_as_admitted)

on_member('no_longer_in_flight', function(job)
  redis.call('SREM', keys.admitted(job.batch), job.id)
  admission.release(limits.wait_list('batch', job.batch))
end)

local function remove_member(batch, id)
  for status in pairs(schema.FINAL) do
    redis.call('ZREM', keys.members_by_status(batch, status), id)
  end
  redis.call('ZREM', keys.members(batch), id)
  remove_if_empty(batch)
  notify_dependents(batch)
end

on_member('deleted', function(job)
  remove_member(job.batch, job.id)
end)

-- Nothing says which batch an unreadable job was in, so all are searched. The cursor is a rank.
backlog.register('find_member', function(id, cursor)
  local rank = tonumber(cursor)
  while not budget.is_spent() do
    local batch = redis.call('ZRANGE', keys.batches(), rank, rank)[1]
    if not batch then
      return nil
    elseif redis.call('ZSCORE', keys.members(batch), id) then
      redis.call('SREM', keys.admitted(batch), id)
      admission.release(limits.wait_list('batch', batch))
      remove_member(batch, id)
      return nil
    end
    budget.spend_on_commands(2)
    rank = rank + 1
  end
  return rank
end)

hooks.on('unreadable_deleted', function(id)
  backlog.add('find_member', id)
end)
