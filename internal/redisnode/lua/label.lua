-- Gives holders a new token and note, and keeps the floor above them. ARGV[i] is
-- an id, the token, how many follow from it, and the note.

--#include common
--#include tokens
--#include entries
--#include queue

local function relabel(e, token, count, note)
  local size, text = string.match(e.label, '^(%d+) (.*)$')
  e.label = size .. ' ' .. string.sub(text, 1, size) .. note
  -- A label that comes late must not take back a newer grant's token.
  if tonumber(token) >= tonumber(e.token) then
    e.token, e.count = token, count
  end
  if (tonumber(call('GET', KEYS[1])) or 0) < token + count - 1 then
    call('SET', KEYS[1], digits(token + count - 1))
  end
  return encode(e)
end

local function label(key, id, token, count, note)
  local value = read_lock(key)
  if sole_holder(value) == id then
    call('SET', key, relabel(decode(value), token, count, note), 'KEEPTTL')
    return GRANTED
  end
  local q = queue_of(key)
  local life = queue_mode(value) and call('ZSCORE', q.lives, id)
  if not life or tonumber(life) < millis() or waits(q, id) then
    return GONE
  end
  call('HSET', q.entries, id, relabel(decode(call('HGET', q.entries, id)), token, count, note))
  return GRANTED
end

local answers = {}
for i = 2, #ARGV - 1 do
  answers[i - 1] = label(KEYS[i], string.match(ARGV[i], '^(%w+) (%d+) (%d+) (.*)$'))
end
return answers
