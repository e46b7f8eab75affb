-- Discards stored files. Scripts cannot reach a file store, so trash.py deletes them later.
local keys = require('store.keys')

local trash = {}

-- Takes a Stored of model/record.py, as JSON. It does nothing if none is given.
function trash.add(reference)
  if reference then
    redis.call('SADD', keys.trash(), reference)
  end
end

function trash.add_all(references)
  if #references > 0 then
    redis.call('SADD', keys.trash(), unpack(references))
  end
end

return trash
