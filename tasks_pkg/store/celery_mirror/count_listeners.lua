-- Returns whether the number of listeners to Celery's events has risen since the last call.
local call = require('store.scripting.call')
local events = require('celery_bridge.events')
local keys = require('store.keys')

local listeners = events.count_listeners(call)
local listeners_before = tonumber(redis.call('HGET', keys.round(), 'listeners') or 0)
redis.call('HSET', keys.round(), 'listeners', listeners)
return listeners > listeners_before
