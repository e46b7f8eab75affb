-- Deletes byte strings. Returns how many of them were forwarded to files, now in the trash.
local call = require('store.scripting.call')
local chunks = require('store.blobs.chunks')

local args = ...

call.allow_when_oom()
local discarded = 0
for _, key in ipairs(args.keys) do
  if chunks.delete(key) then
    discarded = discarded + 1
  end
end
return discarded
