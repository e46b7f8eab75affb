-- Drops some files of a job that has ended, and takes it out of the cache.
-- Returns false, with nothing changed, if the job has moved on or a new cache hit shares its files.
local call = require('store.scripting.call')
local entries = require('store.cache.entries')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')
local refcounts = require('store.outputs.refcounts')

local args = ...

local job = records.load(args.job)
local is_unchanged = job
  and records.is_final(job)
  and job.output == args.output
  and #(job.attempts or {}) == args.attempt_count
if not is_unchanged or refcounts.count('output', job.output) > args.sharers then
  return false
end

call.allow_when_oom()
local count = tonumber(outputs.get_field(job, 'pruned') or 0)
for _, file in ipairs(args.files) do
  if redis.call('HDEL', keys.files(job.output), file.path) == 1 then
    count = count + 1
    outputs.discard(file.content)
  end
end
-- A job that depends on this one can now see less of it, so it must get another cache key.
local digest = outputs.get_field(job, 'digest')
outputs.set_fields(
  job,
  { pruned = count, digest = digest and digest:match('^%w*') .. '-' .. count }
)
entries.forget(job)
return true
