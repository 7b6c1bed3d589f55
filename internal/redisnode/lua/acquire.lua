-- Grants or queues. ARGV[i] is an ask: id, mode, place, round and label. The
-- place is "-" to not wait, "0" for the end of the line, or a Redlock ticket.
-- Each answer is followed by a token.

local inbox = ARGV[#ARGV]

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
    return BUSY
  end

  local q = open(key, value)
  local known = decode(call('HGET', q.entries, ask.id))
  if known and known.inbox ~= inbox and ask.round ~= '0' then
    close(q)
    return BUSY -- this server has had its say in the vote, under another name
  end
  -- A new Redlock round gives up the vote of the last, if an earlier ticket wants it.
  if not known or tonumber(ask.round) > tonumber(known.round) then
    enqueue(q, ask)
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

local wait = restart_wait_left()
if wait > 0 then
  return redis.error_reply('RESTARTED ' .. digits(wait))
end

-- Tokens need only rise within a key, so the free keys of a batch share theirs.
local count = tonumber(token_count)
local first = reserve(count, 0)
local now = digits(clock())
local granted = stamp(first == clock() and now or digits(first), token_count, now, inbox)

-- A key can be free and yet have a line, once another client's lock has gone.
local queues = {}
for i = 2, #ARGV - 1 do
  queues[i - 1] = KEYS[i] .. '{' .. KEYS[i] .. '}entries'
end
local any_queue = call('EXISTS', unpack(queues)) > 0

local answers = {}
for i = 2, #ARGV - 1 do
  local answer, token = count, first
  if any_queue and call('EXISTS', queues[i - 1]) == 1 or not call('SET', KEYS[i], granted .. ARGV[i], 'NX', 'PX', ttl) then
    answer, token = contend(KEYS[i], decode(stamp(least_token, token_count, now, inbox) .. ARGV[i]))
  end
  answers[2 * i - 3], answers[2 * i - 2] = answer, token or 0
end
return answers
