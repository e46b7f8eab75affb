-- Admits some of a limited group's held jobs, if its limit now allows that.
-- Returns whether it should be called again.
local admission = require('store.lifecycle.admission')

local args = ...

return admission.release(args.kind .. ':' .. args.group)
