"""The state machine of a job. Features attach to it through hooks.lua and limits.lua."""
