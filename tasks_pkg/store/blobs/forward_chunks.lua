-- Records that a new file has a byte string. A move also drops the chunks that it was made from.
-- The file goes to the trash instead if those have gone, or if another file has come first.
local call = require('store.scripting.call')
local chunks = require('store.blobs.chunks')
local trash = require('store.outputs.trash')

local args = ...

call.allow_when_oom()
local current = redis.call('HGET', args.key, 'stored')
if current == args.file then
  return -- This is a repeat.
end
if args.is_move and redis.call('HEXISTS', args.key, 'size') == 1 then
  chunks.delete(args.key)
elseif args.is_move or current then
  trash.add(args.file)
  return
end
redis.call('HSET', args.key, 'stored', args.file)
