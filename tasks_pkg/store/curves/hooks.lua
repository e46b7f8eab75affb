-- Offers a job's long curves for moving whenever no attempt writes to them.
local curves = require('store.outputs.curves')
local hooks = require('store.lifecycle.hooks')

hooks.on('attempt_ended', function(_, attempt)
  curves.offer(attempt.output, attempt)
end)

hooks.on('claimed', function(_, attempt)
  if attempt.output ~= attempt.token then -- It resumes an earlier attempt.
    curves.withdraw(attempt.output)
  end
end)
