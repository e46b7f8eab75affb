-- The points at which features attach to the state machine, which itself requires none of them.
-- A feature's hooks.lua calls `hooks.on`. FEATURES in scripting/bundle.py gives their order.
local hooks = {}

local handlers = {
  -- Events. Every handler is called.
  submitted = {}, -- (job): it has been recorded, and has no status yet
  status_changed = {}, -- (job, previous): `previous` is nil for a new job
  dispatched = {}, -- (job): it is about to get a ticket, or to wait for a worker to choose it
  withdrawn = {}, -- (job): it is about to lose its ticket or its hold
  no_longer_in_flight = {}, -- (job): it has stopped running, or waiting for a worker
  inputs_changed = {}, -- (job): what it depends on has run again, or has yet to
  claimed = {}, -- (job, attempt): the attempt has been opened
  reported = {}, -- (job, report): its worker has sent the arguments of finish.lua
  attempt_ended = {}, -- (job, attempt)
  completed = {}, -- (job, report): its own attempt has completed it
  reset = {}, -- (job): it is about to lose its output
  deleted = {}, -- (job): it is about to be removed
  unreadable_deleted = {}, -- (id): a record that cannot be loaded is about to be removed
  time_passed = {}, -- (): a heartbeat or the monitor looks for what is due

  -- Questions. The first handler that gives an answer decides.
  completes_at_submission = {}, -- (job, decision): did you complete it without queueing it?
  keeps_back = {}, -- (job, context): did you hold, complete or stop this queued job?
  takes_over_dispatch = {}, -- (job): will you send its ticket yourself, later?
  needs_decision = {}, -- (job): must its worker look in the cache before it claims the job?
  blocks_draft = {}, -- (job): must this draft not run in a terminal now?
  preemption_order = {}, -- (attempt): as its lease is renewed, must it yield? Gives {kill_at}.
  stop_order = {}, -- (job): has someone outside Jobyard asked to stop it? Gives {cause, detail}.
}

function hooks.on(name, handler)
  table.insert(handlers[name], handler)
end

function hooks.fire(name, ...)
  for _, handler in ipairs(handlers[name]) do
    handler(...)
  end
end

function hooks.ask(name, ...)
  for _, handler in ipairs(handlers[name]) do
    local answer = handler(...)
    if answer then
      return answer
    end
  end
end

return hooks
