-- Offers a job's long curves for moving whenever no attempt writes to them.
local curves = require('store.outputs.curves')
local hooks = require('store.lifecycle.hooks')
local keys = require('store.keys')

hooks.on('attempt_ended', function(_, attempt)
  curves.offer(attempt.output)
end)

hooks.on('claimed', function(_, attempt)
  if attempt.output ~= attempt.token then -- It resumes an earlier attempt.
    redis.call('ZREM', keys.long_curves(), attempt.output)
  end
end)
