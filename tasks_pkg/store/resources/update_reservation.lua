-- Changes what a running job has reserved or waits for, at the start or the end of a stage.
-- Returns 'ok', 'superseded', or 'changed' if a given version of the node or owner is out of date.
local call = require('store.scripting.call')
local holdings = require('store.sharing.holdings')
local keys = require('store.keys')
local preemption = require('store.sharing.preemption')
local records = require('store.jobs.records')
local reservations = require('store.resources.reservations')

local args = ...

local job = records.load_if_owned(args.job, args.token)
if not job then
  return 'superseded'
elseif redis.call('HGET', keys.reservations(args.node), job.id) == args.reservation then
  return 'ok'
elseif args.version and reservations.version(args.node) ~= args.version then
  return 'changed'
elseif holdings.have_grown(job, args.owner_version) then
  return 'changed'
end
-- Otherwise the allocator would wait here, and so stop guarding its node's memory.
call.allow_when_oom()
reservations.set(job, args.node, args.reservation)
holdings.set(job, args.amounts)
if args.version then -- A stage has got its resources.
  preemption.give_up_room(job.id)
end
reservations.count_passes(args.passed)
records.save(job)
return 'ok'
