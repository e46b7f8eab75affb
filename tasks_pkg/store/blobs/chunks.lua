-- Deletes the hashes of chunks.py, and the files to which they are forwarded.
local keys = require('store.keys')

local chunks = {}

function chunks.discard_file(reference)
  if reference then
    redis.call('SADD', keys.trash(), reference)
  end
end

-- Returns whether a file went to the trash.
function chunks.delete(key)
  local file = redis.call('HGET', key, 'stored')
  redis.call('UNLINK', key)
  chunks.discard_file(file)
  return file and true
end

return chunks
