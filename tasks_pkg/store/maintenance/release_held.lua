-- Admits the jobs that no longer have a reason to be held: a back-off is over, a pause has lapsed,
-- or whoever lifted a pause died before releasing them all.
local admission = require('store.lifecycle.admission')
local keys = require('store.keys')

admission.release_due()
for _, wait_list in ipairs(redis.call('SMEMBERS', keys.limited_groups())) do
  admission.release(wait_list)
end
