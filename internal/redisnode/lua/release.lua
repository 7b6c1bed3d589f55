-- Removes entries, and hands each lock to whoever is next. ARGV[i] is an id.
-- One answer may stand for the whole batch.

--#include common

local count, match = #ARGV - 2, string.match
local values = call('MGET', unpack(KEYS, 2, count + 1))
local freed, others = {}, {}
for i = 2, count + 1 do
  local value = values[i - 1]
  if value and match(value, SOLE_HOLDER) == ARGV[i] then
    freed[#freed + 1] = KEYS[i]
  else
    others[i] = true
  end
end
if #freed > 0 then
  call('DEL', unpack(freed))
end
if #freed == count then
  return {RELEASED}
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

local answers = {}
for i = 2, count + 1 do
  answers[i - 1] = others[i] and release(KEYS[i], ARGV[i]) or RELEASED
end
return answers
