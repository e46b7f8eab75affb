-- Goes on with some tasks of the backlog: the given ones, or else any.
-- Returns the tasks that are still unfinished, with those that they have caused.
local backlog = require('store.backlog.backlog')
local call = require('store.scripting.call')

-- This brings in every feature, and so every kind of task.
require('store.lifecycle.admission')

local args = ...

-- The tasks follow from changes that have been made already, and some of them free memory.
call.allow_when_oom()
if args.tasks then
  backlog.resume(args.tasks)
else
  backlog.resume_some()
end
return backlog.work()
