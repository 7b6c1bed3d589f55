-- Removes entries, and hands each lock to whoever is next. ARGV[i] is an id.

--#include common

local answers, all_sole = {}, true
for i = 2, #ARGV - 1 do
  local value = redis.pcall('GET', KEYS[i])
  if type(value) == 'string' and string.match(value, SOLE_HOLDER) == ARGV[i] then
    call('DEL', KEYS[i])
    answers[i - 1] = RELEASED
  else
    answers[i - 1], all_sole = GONE, false
  end
end
if all_sole then
  return answers
end

--#include tokens
--#include entries
--#include queue

local function release(key, id)
  local value = read_lock(key)
  if string.sub(id, 1, 1) == '#' and value and value ~= '' and foreign_id(value) == id then
    call('DEL', key)
    return RELEASED
  end
  local q = open_for(key, value, id)
  if not q then
    return GONE
  end
  local answer = remove(q, id) and RELEASED or GONE
  promote(q)
  close(q)
  return answer
end

for i = 2, #ARGV - 1 do
  if answers[i - 1] == GONE then
    answers[i - 1] = release(KEYS[i], ARGV[i])
  end
end
return answers
