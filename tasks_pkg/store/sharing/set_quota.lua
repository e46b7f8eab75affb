-- Changes some of the limits of an owner's quota, and removes others.
local reservations = require('store.resources.reservations')
local standings = require('store.sharing.standings')

local args = ...

local standing = standings.of(args.owner)
local quota = standing.quota or {}
for name, limit in pairs(args.limits) do
  quota[name] = limit
end
for _, name in ipairs(args.removed) do
  quota[name] = nil
end
standing.quota = quota
standing.version = standing.version + 1
standings.save(args.owner)
reservations.wake_allocators()
