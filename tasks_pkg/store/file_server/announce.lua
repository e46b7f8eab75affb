-- Records where the pool's file server is.
local call = require('store.scripting.call')
local keys = require('store.keys')

local args = ...

call.allow_when_oom() -- Files can be moved out of a full Redis only if there is a server.
redis.call('SET', keys.file_server(), args.listing)
