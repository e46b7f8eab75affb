-- Records how an attempt ended, with the last of its log and metrics.
-- Returns false if the attempt has been superseded.
local call = require('store.scripting.call')
local ending = require('store.lifecycle.ending')
local hooks = require('store.lifecycle.hooks')
local outputs = require('store.outputs.outputs')
local records = require('store.jobs.records')
local trash = require('store.outputs.trash')

local args = ...

local function was_recorded_before()
  local job = records.load(args.job)
  for _, attempt in ipairs(job and job.attempts or {}) do
    if attempt.token == args.token and attempt.reported then
      return true
    end
  end
  return false
end

local job = records.load_if_owned(args.job, args.token)
if not job then
  if was_recorded_before() then
    return true
  end
  trash.add(args.fields.stored)
  return false
end

call.allow_when_oom()
local attempt = records.last_attempt(job)
attempt.reported, attempt.peak, attempt.gpu_peak = true, args.peak, args.gpu_peak
attempt.node_fault = args.node_fault or nil
outputs.append(job, args.delta)
if ending.stop_order(job) then
  trash.add(args.fields.stored)
else
  outputs.set_fields(job, args.fields)
end
hooks.fire('reported', job, args)
ending.end_attempt(job, args.cause, args.detail)
if job.status == 'completed' then
  hooks.fire('completed', job, args)
end
records.save(job)
return true
