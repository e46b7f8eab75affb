-- Changes the names, notes and tags of jobs, whatever their status.
-- Returns what `requests.apply` does.
local budget = require('store.scripting.budget')
local keys = require('store.keys')
local records = require('store.jobs.records')
local requests = require('store.jobs.requests')

local args = ...

local labels = args.labels

local function new_tags(old_tags)
  local tags, is_taken = {}, {}
  for _, tag in ipairs(labels.removed_tags) do
    is_taken[tag] = true
  end
  for _, list in ipairs({ labels.tags or old_tags, labels.added_tags }) do
    for _, tag in ipairs(list) do
      if not is_taken[tag] then
        is_taken[tag] = true
        table.insert(tags, tag)
      end
    end
  end
  return tags
end

local function retag(job)
  local old_tags = job.tags or {}
  local tags = new_tags(old_tags)
  for _, tag in ipairs(old_tags) do
    redis.call('ZREM', keys.by_tag(tag), job.id)
  end
  for _, tag in ipairs(tags) do
    redis.call('ZADD', keys.by_tag(tag), job.seq, job.id)
  end
  budget.spend_on_commands(#old_tags + #tags)
  job.tags = tags[1] and tags or nil
end

return requests.apply(args.request_id, args.jobs, function(job)
  if labels.name and job.name == (labels.old_name or job.name) then
    job.name = labels.name
  end
  if labels.note then
    job.note = labels.note ~= '' and labels.note or nil
  end
  retag(job)
  records.save(job)
  redis.call('PUBLISH', keys.updates(job.id), 'labels')
end)
