-- Extends entries, and never makes one. ARGV[i] is an id.

--#include common
--#include tokens
--#include entries
--#include queue

local function renew(key, id)
  local value = read_lock(key)
  if sole_holder(value) == id then
    call('PEXPIRE', key, ttl)
    return GRANTED
  end
  local q = open_for(key, value, id)
  if not q then
    return GONE
  end
  promote(q)
  local answer = GONE
  if call('HEXISTS', q.entries, id) == 1 then
    keep_alive(q, id, ttl)
    answer = waits(q, id) and QUEUED or GRANTED
  end
  close(q)
  return answer
end

local answers = {}
for i = 2, #ARGV - 1 do
  answers[i - 1] = renew(KEYS[i], ARGV[i])
end
return answers
