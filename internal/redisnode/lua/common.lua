-- The start of every script on locks.
--
-- KEYS[1] is the token floor, and ARGV[1] the terms that the batch shares. From
-- 2 on, KEYS[i] is a lock and ARGV[i] what is asked of it. The last of ARGV is
-- the caller's inbox.

-- The answers. A grant by acquire is its count of tokens instead of GRANTED.
local GRANTED, GONE, QUEUED, BUSY, RELEASED, BEHIND_FOREIGN = 1, 0, -1, -2, -3, -4

local call = redis.call

-- The ttl is in milliseconds; restart_wait and lag are in microseconds.
local ttl, restart_wait, lag, least_token, token_count = string.match(ARGV[1], '(%d+) (%d+) (%d+) (%d+) (%d+)')

-- Lua's own conversion keeps only 14 digits.
local function digits(n)
  return string.format('%.0f', n)
end

local micros
local function clock()
  if not micros then
    local time = call('TIME')
    micros = time[1] * 1e6 + time[2]
  end
  return micros
end

-- How long the server must still wait for the locks that it may have forgotten
-- to expire. It knows its start in whole seconds, hence the one added. LASTSAVE
-- is never before the start and costs far less than INFO, so it mostly settles
-- the matter.
local function restart_wait_left()
  if restart_wait == '0' then
    return 0
  end
  local saved = redis.pcall('LASTSAVE')
  if type(saved) == 'number' and (saved + 1) * 1e6 + restart_wait <= clock() then
    return 0
  end
  local uptime = string.match(call('INFO', 'server'), 'uptime_in_seconds:(%-?%d+)')
  local started = math.floor(clock() / 1e6) - uptime
  return math.max(0, (started + 1) * 1e6 + restart_wait - clock())
end

-- Takes count consecutive tokens, from least or above, and returns the first.
-- The clock is nearly always past the floor, and then one command does.
local function reserve(count, least)
  local first = math.max(clock() - lag, least, least_token)
  local floor = tonumber(call('SET', KEYS[1], digits(first + count - 1), 'GET')) or 0
  if floor >= first then
    first = floor + 1
    call('SET', KEYS[1], digits(floor + count))
  end
  return first
end

-- A key of another type counts as another client's lock.
local function read_lock(key)
  local value = redis.pcall('GET', key)
  return type(value) == 'table' and '' or value
end

-- An entry is stored as a stamp, which the server writes, and then the client's
-- ask. While it waits, token is the least that it accepts.
local function stamp(token, count, since, inbox)
  return 'il1 ' .. token .. ' ' .. count .. ' ' .. since .. ' ' .. inbox .. ' '
end

local function decode(text)
  local token, count, since, inbox, id, mode, place, round, label =
    string.match(text or '', '^il1 (%d+) (%d+) (%d+) (%w+) (%w+) ([xs]) (%S+) (%d+) (.*)$')
  return token and {
    token = token, count = count, since = since, inbox = inbox,
    id = id, mode = mode, place = place, round = round, label = label,
  }
end

local function encode(e)
  return stamp(e.token, e.count, e.since, e.inbox) .. table.concat({e.id, e.mode, e.place, e.round, e.label}, ' ')
end

-- The id in a lock that holds its only entry itself.
local function sole_holder(value)
  return value and string.match(value, '^il1 %d+ %d+ %d+ %w+ (%w+) ')
end

-- The holders' mode, in a lock whose entries are in a queue.
local function queue_mode(value)
  return value and string.match(value, '^il1 ([xs])$')
end

local function foreign_id(value)
  return '#' .. redis.sha1hex(value)
end

-- The braces put these keys in the lock's own Cluster slot.
local function queue_of(key)
  local base = key .. '{' .. key .. '}'
  return {key = key, entries = base .. 'entries', line = base .. 'line', lives = base .. 'lives'}
end
