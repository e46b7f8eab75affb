-- Compares what a job requires with what a worker supports. See model/capabilities.py.
local capabilities = {}

-- Returns whether the list `supported` has all that the job requires.
function capabilities.cover(supported, job)
  if not job.requires then
    return true
  end
  local is_supported = {}
  for _, name in ipairs(supported) do
    is_supported[name] = true
  end
  for _, name in ipairs(job.requires) do
    if not is_supported[name] then
      return false
    end
  end
  return true
end

return capabilities
