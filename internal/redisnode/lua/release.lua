-- Removes entries, and hands each lock to whoever is next. ARGV[i] is an id.

local function release(key, id)
  local value = read_lock(key)
  if sole_holder(value) == id or value and value ~= '' and string.sub(id, 1, 1) == '#' and foreign_id(value) == id then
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
for i = 2, #ARGV - 1 do
  answers[i - 1] = release(KEYS[i], ARGV[i])
end
return answers
