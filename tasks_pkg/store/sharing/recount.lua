-- Corrects the holdings for the attempts that the scripts of Jobyard 0.1 have opened or ended.
local budget = require('store.scripting.budget')
local holdings = require('store.sharing.holdings')
local keys = require('store.keys')
local records = require('store.jobs.records')
local standings = require('store.sharing.standings')

-- The sizes of the node's GPUs are not known here, so a share of one counts as the whole.
local function count(job)
  local reservation = job.reservation or records.last_attempt(job).holding
  local grant = reservation and cjson.decode(reservation).grant or {}
  local amounts = { slots = 1, cpus = grant.cpus, gigabytes = (grant.memory or 0) / 1e9, gpus = 0 }
  for _ in pairs(grant.cards or {}) do
    amounts.gpus = amounts.gpus + 1
  end
  holdings.set(job, amounts)
end

local is_uncounted = {}
for _, index in ipairs({ keys.leases(), keys.unclaimed_reservations() }) do
  for _, id in ipairs(redis.call('ZRANGE', index, 0, -1)) do
    is_uncounted[id] = true
  end
end
for _, id in ipairs(redis.call('HKEYS', keys.holdings())) do
  if not is_uncounted[id] then
    holdings.release(id)
  end
  is_uncounted[id] = nil
end
for id in pairs(is_uncounted) do
  if not budget.is_spent() then
    budget.spend(1)
    records.visit(id, count)
  end
end
if redis.call('EXISTS', keys.by_status('queued')) == 0 then -- An owner who waits must stay known.
  standings.forget_idle()
end
