-- Holds the jobs of a paused queue.
local keys = require('store.keys')
local limits = require('store.lifecycle.limits')

limits.register({
  kind = 'queue',
  group_of = function(job)
    return job.queue
  end,
  hold_reason = function(queue)
    return redis.call('SISMEMBER', keys.paused_queues(), queue) == 1 and 'queue_paused' or nil
  end,
})
