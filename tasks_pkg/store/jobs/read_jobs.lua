-- Reads jobs' records at one moment.
-- Returns a record for each job that it got to. That is empty if there is no such job, and false if
-- it is damaged.
local budget = require('store.scripting.budget')
local records = require('store.jobs.records')

local args = ...

return budget.map(args.jobs, function(id)
  local is_sound, record = pcall(records.read, id)
  return is_sound and record
end)
