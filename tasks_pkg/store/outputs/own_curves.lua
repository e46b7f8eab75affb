-- The curves that a cache hit has of its own, because it has other metric patterns than its source.
-- They are stored under the job's id, and take the place of its output's curves of those names.
local budget = require('store.scripting.budget')
local curves = require('store.outputs.curves')
local keys = require('store.keys')

local own_curves = {}

-- Takes the OwnCurves of cache/entries.py. An empty summary hides a curve of the output.
function own_curves.write(job, own)
  local summaries = keys.metrics(job.id)
  for _, curve in ipairs(own.curves) do
    redis.call('HSET', summaries, curve.name, curve.summary)
    redis.call('SET', keys.curve(job.id, curve.name), curve.points)
    budget.spend_on_commands(2)
  end
  for _, name in ipairs(own.hidden) do
    redis.call('HSET', summaries, name, '')
  end
  if own.step then
    redis.call('HSET', summaries, 'step', own.step)
  end
  curves.offer(job.id, job.source.attempts[#job.source.attempts])
  job.has_own_curves = true
end

-- Adds the job's own names and summaries after its output's, in a reply of HGETALL.
function own_curves.add_to(summaries, job)
  if job.has_own_curves then
    for _, word in ipairs(redis.call('HGETALL', keys.metrics(job.id))) do
      table.insert(summaries, word)
    end
  end
end

function own_curves.free(job)
  if job.has_own_curves then
    curves.free(job.id)
    job.has_own_curves = nil
  end
end

return own_curves
