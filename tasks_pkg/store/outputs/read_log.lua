-- Reads an attempt's log from an offset, at one moment.
-- Returns the parts (none if the offset is in the tail), the offset of the text that follows them,
-- that text, and the open line.
local keys = require('store.keys')

local args = ...

local start, open_line = unpack(redis.call('HMGET', keys.log(args.token), 'start', 'open'))
local tail_start = tonumber(start or 0)
local parts = {}
if args.offset < tail_start then
  parts = redis.call('LRANGE', keys.log_parts(args.token), 0, -1)
end
local offset = math.max(args.offset, tail_start)
local text = redis.call('GETRANGE', keys.log_tail(args.token), offset - tail_start, -1)
return { parts, offset, text, open_line or '' }
