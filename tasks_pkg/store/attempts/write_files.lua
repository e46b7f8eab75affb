-- Commits changes to the job's files, and to the notes of outputs/layout.py. Content that they
-- replace goes to the trash, unless one of them still refers to it.
-- Returns false if the attempt has been superseded, in which case its uploads go to the trash.
local call = require('store.scripting.call')
local keys = require('store.keys')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')

local args = ...

local function url_of(file)
  local content = outputs.content_of(file)
  return content and content.url
end

local function discard_uploads()
  -- This may be the repeat of a commit that went through, whose files are now the job's.
  local job = records.load(args.job)
  local files = keys.files(job and job.output or '')
  for _, change in ipairs(args.changes) do
    local listed = redis.call('HGET', files, change.path)
    if change.is_upload and url_of(listed) ~= url_of(change.file) then
      outputs.discard_file(change.file)
    end
  end
end

local function set_or_remove(key, field, value)
  if value then
    redis.call('HSET', key, field, value)
  else
    redis.call('HDEL', key, field)
  end
end

call.allow_when_oom() -- The files are stored already, and would be lost without their list.
local job = records.load_if_owned(args.job, args.token)
if not job then
  discard_uploads()
  return false
end
local still_used = {}
for _, change in ipairs(args.changes) do
  still_used[url_of(change.file) or ''] = true
end
local files = keys.files(job.output)
for _, change in ipairs(args.changes) do
  local replaced = redis.call('HGET', files, change.path)
  if replaced and not still_used[url_of(replaced) or ''] then
    outputs.discard_file(replaced)
  end
  set_or_remove(files, change.path, change.file)
  set_or_remove(keys.output(job.output), change.note_field, change.note)
end
outputs.set_fields(job, args.fields)
return true
