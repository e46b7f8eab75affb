-- Reads the live workers.
-- Returns 1 if a monitor is alive, then for each worker its description, whether it drains, its
-- jobs, and its node's reservations.
local call = require('store.scripting.call')
local keys = require('store.keys')
local rounds = require('store.maintenance.rounds')

local reply = { rounds.is_monitor_alive() and 1 or 0 }
for _, id in ipairs(redis.call('ZRANGEBYSCORE', keys.workers(), call.now, '+inf')) do
  local description, draining =
    unpack(redis.call('HMGET', keys.worker(id), 'description', 'draining'))
  local jobs = redis.call('SMEMBERS', keys.worker_jobs(id))
  local reserved = redis.call('HVALS', keys.reservations(cjson.decode(description).node or ''))
  table.insert(reply, { description, draining, jobs, reserved })
end
return reply
