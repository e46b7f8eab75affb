-- Bounds the work of one script, since Redis serves nobody else while it runs.
-- The unit is the change of one ordinary job. Loading and saving a record spend the budget, and
-- any other work that grows with a request must spend it too.
local schema = require('store.schema')

local budget = {}

local BYTES_PER_UNIT = 10000
local COMMANDS_PER_UNIT = 40

local left = schema.BUDGET

function budget.spend(units)
  left = left - units
end

-- Spends what it costs to decode or encode a text.
function budget.spend_on_text(text)
  left = left - #text / BYTES_PER_UNIT
end

function budget.spend_on_commands(count)
  left = left - count / COMMANDS_PER_UNIT
end

function budget.is_spent()
  return left <= 0
end

function budget.renew()
  left = schema.BUDGET
end

-- Calls `action` with the first item of a list, and with as many more as the budget allows.
-- Returns what each call gave, from whose number `run_paged` in paging.py knows where to go on.
function budget.map(items, action)
  local replies = {}
  for index, item in ipairs(items) do
    replies[index] = action(item) or false
    if budget.is_spent() then
      break
    end
  end
  return replies
end

return budget
