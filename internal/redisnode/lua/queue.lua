-- A lock with more than one entry keeps them in three keys:
--
--   entries  hash        id -> entry
--   line     sorted set  the waiters, by place; any other entry holds
--   lives    sorted set  every entry, by its expiry in milliseconds
--
-- The lock's own key stays occupied for as long as any entry lives, so that
-- another client's SET NX is kept out by readers and waiters too.

local function millis()
  return math.floor(clock() / 1000)
end

local function keep_alive(q, id, life)
  call('ZADD', q.lives, digits(millis() + life), id)
end

local function waits(q, id)
  return call('ZSCORE', q.line, id)
end

local function remove(q, id)
  call('ZREM', q.line, id)
  call('ZREM', q.lives, id)
  return call('HDEL', q.entries, id) == 1
end

local function holder_count(q)
  return call('HLEN', q.entries) - call('ZCARD', q.line)
end

-- Holders count only while the lock's key points to the queue. Otherwise the key
-- was deleted under them, or never was ours, and what it says now is the truth.
local function adopt(q, value)
  if holder_count(q) > 0 then
    for _, id in ipairs(call('HKEYS', q.entries)) do
      if not waits(q, id) then
        remove(q, id)
      end
    end
  end
  local holder = decode(value)
  if holder then
    call('HSET', q.entries, holder.id, value)
    keep_alive(q, holder.id, math.max(call('PTTL', q.key), 0))
  end
  q.mode = holder and holder.mode or 'x'
  q.foreign = value and not holder
end

-- Returns the queue of a lock that reads value, less its expired entries.
local function open(key, value)
  local q = queue_of(key)
  local past = '(' .. digits(millis())
  for _, id in ipairs(call('ZRANGEBYSCORE', q.lives, '-inf', past)) do
    call('HDEL', q.entries, id)
    call('ZREM', q.line, id)
  end
  -- Even when it removes nothing, this lets the script write on a full server.
  call('ZREMRANGEBYSCORE', q.lives, '-inf', past)
  q.mode = queue_mode(value)
  if not q.mode then
    adopt(q, value)
  end
  return q
end

-- Like open, but leaves alone a lock whose queue cannot have id.
local function open_for(key, value, id)
  if queue_mode(value) or call('HEXISTS', queue_of(key).entries, id) == 1 then
    return open(key, value)
  end
end

-- Grants the waiters that can now hold, and tells each one but the caller.
local function promote(q, caller)
  local held = holder_count(q) > 0
  while not q.foreign and not (held and q.mode == 'x') do
    local id = call('ZRANGE', q.line, 0, 0)[1]
    local e = id and decode(call('HGET', q.entries, id))
    if not e or held and e.mode == 'x' or restart_wait_left() > 0 then
      return
    end
    e.token, e.since = digits(reserve(e.count, e.token)), digits(clock())
    call('HSET', q.entries, id, encode(e))
    call('ZREM', q.line, id)
    held, q.mode = true, e.mode
    if id ~= caller then
      -- Without the right to publish, the waiter finds out by asking.
      redis.pcall('PUBLISH', 'interlock:' .. e.inbox, table.concat({id, e.token, e.count, e.round}, ' '))
    end
  end
end

-- Makes the lock and its queue last exactly as long as their last entry.
local function close(q)
  local last = call('ZRANGE', q.lives, -1, -1, 'WITHSCORES')[2]
  if last then
    last = digits(last)
    call('PEXPIREAT', q.entries, last)
    call('PEXPIREAT', q.line, last)
    call('PEXPIREAT', q.lives, last)
  end
  if q.foreign then
    return
  elseif last then
    call('SET', q.key, 'il1 ' .. q.mode, 'PXAT', last)
  else
    call('DEL', q.key)
  end
end
