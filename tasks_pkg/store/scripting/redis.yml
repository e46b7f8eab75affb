# What Redis adds to Lua 5.1, for the linter selene.
base: lua51
globals:
  ARGV: { any: true }
  cjson: { any: true }
  redis: { any: true }
