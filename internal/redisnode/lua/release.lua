-- Removes entries, and hands each lock to whoever is next. ARGV[i] is an id.

--#include common

local count, match = #ARGV - 2, string.match
local values = call('MGET', unpack(KEYS, 2, count + 1))
local answers, freed = {}, {}
for i = 1, count do
  if values[i] and match(values[i], SOLE_HOLDER) == ARGV[i + 1] then
    answers[i], freed[#freed + 1] = RELEASED, KEYS[i + 1]
  else
    answers[i] = GONE
  end
end
if #freed > 0 then
  call('DEL', unpack(freed))
end
if #freed == count then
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
