-- The clock, the restart wait and the token floor.

-- The ttl is in milliseconds; restart_wait and lag are in microseconds.
local ttl, restart_wait, lag, least_token, token_count = string.match(ARGV[1], '(%d+) (%d+) (%d+) (%d+) (%d+)')

-- Lua's own conversion keeps only 14 digits, %f is slow, and %d may have 32 bits.
local function digits(n)
  n = tonumber(n)
  local low = n % 1e8
  if low == n then
    return string.format('%d', n)
  end
  return string.format('%d%08d', (n - low) / 1e8, low)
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
