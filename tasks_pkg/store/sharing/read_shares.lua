-- Reads the rules of the pool and the standings of all its owners.
local keys = require('store.keys')
local shares = require('store.sharing.shares')

return shares.as_json(redis.call('HKEYS', keys.standings()))
