-- Commits uploaded files to the job's list. The files that they replace go to the trash.
-- Returns false if the attempt has been superseded, in which case its uploads go to the trash.
local call = require('store.scripting.call')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')

local args = ...

local function discard_uploads()
  -- This may be the repeat of a commit that went through, whose files are now the job's.
  local job = records.load(args.job)
  local files = keys.files(job and job.output or '')
  for _, change in ipairs(args.changes) do
    if change.file and redis.call('HGET', files, change.path) ~= change.file then
      outputs.discard_file(change.file)
    end
  end
end

call.allow_when_oom() -- The files are stored already, and would be lost without their list.
local job = records.load_if_owned(args.job, args.token)
if not job then
  discard_uploads()
  return false
end
local files = keys.files(job.output)
for _, change in ipairs(args.changes) do
  local replaced = redis.call('HGET', files, change.path)
  if replaced and replaced ~= change.file then
    outputs.discard_file(replaced)
  end
  if change.file then
    redis.call('HSET', files, change.path, change.file)
  else
    redis.call('HDEL', files, change.path)
  end
end
return true
