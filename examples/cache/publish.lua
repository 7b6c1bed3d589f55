-- Stores a value, unless the entry has changed version since its builder looked.
-- KEYS: the entry. ARGV: the version that was seen, the value.
if (redis.call('HGET', KEYS[1], 'version') or '') ~= ARGV[1] then
  return 0
end
redis.call('HINCRBY', KEYS[1], 'version', 1)
redis.call('HSET', KEYS[1], 'value', ARGV[2])
return 1
