-- Returns for each queue that it got to whether another program's key is in its way.
local budget = require('store.scripting.budget')
local tickets = require('celery_bridge.tickets')

local args = ...

return budget.map(args.queues, function(queue)
  budget.spend_on_commands(3)
  return tickets.is_blocked(queue)
end)
