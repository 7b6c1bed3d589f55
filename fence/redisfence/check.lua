-- Runs ahead of the user's script. The last key and the last argument are the
-- fence and the token; taking them off leaves KEYS and ARGV as the user gave them.
do
  local fence, token = table.remove(KEYS), table.remove(ARGV)
  local highest = redis.call('GET', fence) or '0'
  if tonumber(token) < tonumber(highest) then
    return redis.error_reply('STALETOKEN ' .. highest)
  end
  redis.call('SET', fence, token)
end
