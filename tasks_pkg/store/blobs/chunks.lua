-- Deletes the hashes of chunks.py, and the files to which they are forwarded.
local trash = require('store.outputs.trash')

local chunks = {}

-- Returns whether a file went to the trash.
function chunks.delete(key)
  local file = redis.call('HGET', key, 'stored')
  redis.call('UNLINK', key)
  trash.add(file)
  return file and true
end

return chunks
