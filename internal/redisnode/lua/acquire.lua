-- Grants or queues. ARGV[i] is an ask: id, mode, place, round and label. The
-- place is "-" to not wait, "0" for the end of the line, or a Redlock ticket.
-- Each answer is followed by a token. One such pair may stand for the whole batch.

--#include common
--#include tokens

local wait = restart_wait_left()
if wait > 0 then
  return redis.error_reply('RESTARTED ' .. digits(wait))
end

-- A key can be free and yet have a line, once another client's lock has gone.
local queues = {}
for i = 2, #ARGV - 1 do
  local key = KEYS[i]
  queues[i - 1] = key .. '{' .. key .. '}entries'
end
local any_queue = call('EXISTS', unpack(queues)) > 0

-- Tokens need only rise within a key, so the free keys of a batch share theirs.
local count, inbox = tonumber(token_count), ARGV[#ARGV]
local first = reserve(count, 0)
local rest_of_stamp = ' ' .. token_count .. ' ' .. digits(clock()) .. ' ' .. inbox .. ' '
local stamp = 'il1 ' .. digits(first) .. rest_of_stamp

local contended = {}
for i = 2, #ARGV - 1 do
  local has_queue = any_queue and call('EXISTS', queues[i - 1]) == 1
  if has_queue or not call('SET', KEYS[i], stamp .. ARGV[i], 'NX', 'PX', ttl) then
    contended[i] = true
  end
end
if not next(contended) then
  return {count, first}
end

--#include entries
--#include queue

local function enqueue(q, ask)
  local place = ask.place
  if place == '-' or place == '0' then
    place = digits((call('ZRANGE', q.line, -1, -1, 'WITHSCORES')[2] or 0) + 1)
  end
  call('ZADD', q.line, place, ask.id)
  call('HSET', q.entries, ask.id, encode(ask))
end

local function contend(key, ask)
  local value = read_lock(key)
  local holder = decode(value)
  if ask.place == '-' and holder and holder.id ~= ask.id and (holder.mode == 'x' or ask.mode == 'x') then
    return BUSY, 0
  end

  local q = open(key, value)
  local known = decode(call('HGET', q.entries, ask.id))
  if known and known.inbox ~= inbox and ask.round ~= '0' then
    close(q)
    return BUSY, 0 -- this server has had its say in the vote, under another name
  end
  -- A new Redlock round gives up the vote of the last, if an earlier ticket wants it.
  if not known or tonumber(ask.round) > tonumber(known.round) then
    enqueue(q, ask)
  elseif known.inbox ~= inbox then -- the entry has moved here from another node of a Cluster
    known.inbox = inbox
    call('HSET', q.entries, ask.id, encode(known))
  end
  keep_alive(q, ask.id, ttl)
  promote(q, ask.id)

  local answer, token = q.foreign and BEHIND_FOREIGN or QUEUED, 0
  if not waits(q, ask.id) then
    local granted = decode(call('HGET', q.entries, ask.id))
    answer, token = tonumber(granted.count), tonumber(granted.token)
  elseif ask.place == '-' then
    remove(q, ask.id)
    answer = BUSY
  end
  close(q)
  return answer, token
end

local answers = {}
for i = 2, #ARGV - 1 do
  local answer, token = count, first
  if contended[i] then
    answer, token = contend(KEYS[i], decode('il1 ' .. least_token .. rest_of_stamp .. ARGV[i]))
  end
  answers[2 * i - 3], answers[2 * i - 2] = answer, token
end
return answers
