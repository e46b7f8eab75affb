-- Holds those of some dispatched jobs that a limit now applies to, as after a pause.
local limits = require('store.lifecycle.limits')
local records = require('store.jobs.records')

local args = ...

for _, id in ipairs(args.jobs) do
  local job = records.load(id)
  local is_dispatched = job and (job.ticket or job.hold == 'resources')
  if is_dispatched and limits.try_hold(job) then
    records.save(job)
  end
end
