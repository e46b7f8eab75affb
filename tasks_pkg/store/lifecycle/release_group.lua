-- Admits some of a limited group's held jobs, if its limit now allows that.
-- Returns whether it should be called again.
local admission = require('store.lifecycle.admission')
local limits = require('store.lifecycle.limits')

local args = ...

return admission.release(limits.wait_list(args.kind, args.group))
