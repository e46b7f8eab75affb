-- Does the work that a change causes for other jobs, such as releasing its dependents.
-- A task runs at the end of the script that added it, and so after that has saved its own job.
-- What the budget leaves undone is stored with its cursor, for later calls of continue_tasks.lua.
local budget = require('store.scripting.budget')
local call = require('store.scripting.call')
local keys = require('store.keys')

local backlog = {}

local WALKED_AT_ONCE = 100
local SAMPLED_AT_ONCE = 20

local steps = {}

-- The tasks of this script in their order, and the cursors of those that have yet to run.
local tasks, cursors = {}, {}

-- `step(subject, cursor)` works until the budget is spent, and returns the number from which to go
-- on, or nil when it has finished. It starts from 0, and must be safe to start again at any time.
function backlog.register(kind, step)
  steps[kind] = step
end

local function schedule(task, cursor)
  if not cursors[task] then
    table.insert(tasks, task)
  end
  cursors[task] = cursor
  call.before_reply = backlog.work
end

function backlog.add(kind, subject)
  schedule(kind .. ':' .. subject, 0)
end

-- Takes up these stored tasks, except any that someone else has finished.
function backlog.resume(stored_tasks)
  for _, task in ipairs(stored_tasks) do
    local cursor = redis.call('ZSCORE', keys.backlog(), task)
    -- A kind that only a later Jobyard knows is left to that one.
    if cursor and steps[task:match('^[^:]*')] and not cursors[task] then
      schedule(task, cursor)
    end
  end
end

-- Takes up some stored tasks. They are drawn at random, so that a long one holds up no other.
function backlog.resume_some()
  backlog.resume(redis.call('ZRANDMEMBER', keys.backlog(), SAMPLED_AT_ONCE))
end

function backlog.has_stored(kind, subject)
  return redis.call('ZSCORE', keys.backlog(), kind .. ':' .. subject) ~= false
end

function backlog.is_empty()
  return redis.call('EXISTS', keys.backlog()) == 0
end

-- Runs the tasks with a budget of their own. Returns those that had to be stored.
function backlog.work()
  local unfinished, index = {}, 1
  budget.renew()
  while tasks[index] do -- A task may add more.
    local task = tasks[index]
    local cursor = cursors[task]
    cursors[task], index = nil, index + 1
    if not budget.is_spent() then
      local kind, subject = task:match('^(.-):(.*)$')
      budget.spend_on_commands(4)
      cursor = steps[kind](subject, cursor)
    end
    if cursor then
      redis.call('ZADD', keys.backlog(), cursor, task)
      table.insert(unfinished, task)
    else
      redis.call('ZREM', keys.backlog(), task)
    end
  end
  tasks, call.before_reply = {}, nil
  return unfinished
end

-- Calls `visit` with each member of a sorted set after `cursor`, until that returns false.
-- Returns what a step does. The set's scores must be distinct and above 0.
function backlog.walk(index, cursor, visit)
  repeat
    local page = redis.call(
      'ZRANGEBYSCORE',
      index,
      '(' .. cursor,
      '+inf',
      'WITHSCORES',
      'LIMIT',
      0,
      WALKED_AT_ONCE
    )
    for position = 1, #page, 2 do
      if budget.is_spent() then
        return cursor
      elseif visit(page[position]) == false then
        return nil
      end
      cursor = page[position + 1]
    end
  until #page < 2 * WALKED_AT_ONCE
end

return backlog
