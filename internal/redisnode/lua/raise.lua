-- Lifts the register KEYS[1] to at least ARGV[1], and returns what it held.

local old = tonumber(redis.call('GET', KEYS[1])) or 0
if tonumber(ARGV[1]) > old then
  redis.call('SET', KEYS[1], ARGV[1])
end
return {old}
