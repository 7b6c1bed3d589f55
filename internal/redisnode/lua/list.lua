-- Lists the live entries of the lock KEYS[2], holders first, and changes nothing.
-- Each is "held", "waits" or "foreign", and then the entry or the foreign id.

--#include common
--#include tokens
--#include entries
--#include queue

local value = read_lock(KEYS[2])
local q = queue_of(KEYS[2])
local listed = {}

local function add(kind, text)
  listed[#listed + 1] = kind
  listed[#listed + 1] = text
end

if queue_mode(value) then
  for _, id in ipairs(call('ZRANGEBYSCORE', q.lives, digits(millis()), '+inf')) do
    if not waits(q, id) then
      add('held', call('HGET', q.entries, id))
    end
  end
elseif sole_holder(value) then
  add('held', value)
elseif value then
  add('foreign', foreign_id(value))
end
for _, id in ipairs(call('ZRANGE', q.line, 0, -1)) do
  if tonumber(call('ZSCORE', q.lives, id)) >= millis() then
    add('waits', call('HGET', q.entries, id))
  end
end
return listed
