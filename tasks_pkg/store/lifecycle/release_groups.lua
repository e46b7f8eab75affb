-- Admits the held jobs of some limited groups, if their limits now allow that.
-- Returns the tasks that were left in the backlog.
local admission = require('store.lifecycle.admission')
local backlog = require('store.backlog.backlog')
local keys = require('store.keys')
local limits = require('store.lifecycle.limits')

local args = ...

for _, wait_list in ipairs(args.wait_lists) do
  if redis.call('EXISTS', keys.wait_list(wait_list)) == 0 then
    redis.call('SREM', keys.limited_groups(), wait_list)
  elseif limits.is_open(wait_list) then
    admission.release(wait_list)
  end
end
return backlog.work()
