-- The lists in which dispatched jobs wait for a worker's allocator to choose them.
local keys = require('store.keys')
local reservations = require('store.resources.reservations')

local wait_lists = {}

-- The allocators of Jobyard 0.1 need every job in a list to have a request.
wait_lists.EMPTY_REQUEST = '{}'

-- Adds a job that has no ticket and no hold, at its place.
function wait_lists.join(job, wait_list)
  job.hold, job.wait_list = 'resources', wait_list
  job.request = job.request or wait_lists.EMPTY_REQUEST
  redis.call('ZADD', keys.wait_list(wait_list), job.place, job.id)
  redis.call('SADD', keys.resource_wait_lists(job.queue), wait_list)
  reservations.wake_allocators()
end

-- Returns the job's request, unless it has one only so that it can be in a list.
function wait_lists.own_request(job)
  if job.request ~= wait_lists.EMPTY_REQUEST or job.route then
    return job.request
  end
end

return wait_lists
