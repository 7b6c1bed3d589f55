-- How locks and their entries are stored.

-- A key of another type counts as another client's lock.
local function read_lock(key)
  local value = redis.pcall('GET', key)
  return type(value) == 'table' and '' or value
end

-- An entry is a stamp of four fields, which the server writes, and then the
-- client's ask. While it waits, token is the least that it accepts.
local function decode(text)
  local token, count, since, inbox, id, mode, place, round, label =
    string.match(text or '', '^il1 (%d+) (%d+) (%d+) (%w+) (%w+) ([xs]) (%S+) (%d+) (.*)$')
  return token and {
    token = token, count = count, since = since, inbox = inbox,
    id = id, mode = mode, place = place, round = round, label = label,
  }
end

local function encode(e)
  return table.concat({'il1', e.token, e.count, e.since, e.inbox, e.id, e.mode, e.place, e.round, e.label}, ' ')
end

local function sole_holder(value)
  return value and string.match(value, SOLE_HOLDER)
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
