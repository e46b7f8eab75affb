-- Drops some files of a job that has ended, and takes it out of the cache.
-- Returns 'dropped', or what sparing.check_dependents does. It is 'kept' too if the job has moved
-- on, or a new cache hit shares its files, or one of its sharers has been given a tag to keep.
local call = require('store.scripting.call')
local entries = require('store.cache.entries')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')
local refcounts = require('store.outputs.refcounts')
local sparing = require('store.jobs.sparing')
local trash = require('store.outputs.trash')

local args = ...

local job = records.load(args.job)
local is_unchanged = job
  and records.is_final(job)
  and job.output == args.output
  and #(job.attempts or {}) == args.attempt_count
if not is_unchanged or refcounts.count('output', job.output) > #args.sharers then
  return 'kept'
end
for _, sharer in ipairs(args.sharers) do
  if sparing.has_any_tag(sharer, args.keep_tags) then
    return 'kept'
  end
end
local outcome = sparing.check_dependents(args.depended_on, args.dependents_checked)
if outcome then
  return outcome
end

call.allow_when_oom()
local count = tonumber(outputs.get_field(job, 'pruned') or 0)
for _, file in ipairs(args.files) do
  if redis.call('HDEL', keys.files(job.output), file.path) == 1 then
    count = count + 1
    trash.add(file.content)
  end
end
-- A job that depends on this one can now see less of it, so it must get another cache key. Two
-- equal outputs may lose different files, so the new digest names this output.
local digest = outputs.get_field(job, 'digest')
digest = digest and table.concat({ digest:match('^%w*'), job.output, count }, '-')
outputs.set_fields(job, { pruned = count, digest = digest })
entries.forget(job)
return 'dropped'
