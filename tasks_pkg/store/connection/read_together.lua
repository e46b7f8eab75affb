-- Runs commands that only read, at one moment. Unlike MULTI, this works on a server that is full.
-- Returns their replies.
local args = ...

local replies = {}
for index, command in ipairs(args.commands) do
  replies[index] = redis.call(unpack(command))
end
return replies
