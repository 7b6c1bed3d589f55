-- The start of every script on locks.
--
-- KEYS[1] is the token floor, and ARGV[1] the terms that the batch shares. From
-- 2 on, KEYS[i] is a lock and ARGV[i] what is asked of it. The last of ARGV is
-- the caller's inbox.
--
-- A line "--#include name" stands for that file. Lua makes a script's functions
-- afresh at every call, so a script includes them only once it needs them.

-- The answers. A grant by acquire is its count of tokens instead of GRANTED.
local GRANTED, GONE, QUEUED, BUSY, RELEASED, BEHIND_FOREIGN = 1, 0, -1, -2, -3, -4

-- A script reaches a local much sooner than a global.
local call, KEYS, ARGV = redis.call, KEYS, ARGV

-- Matches a lock that holds its only entry itself, and captures the entry's id.
local SOLE_HOLDER = '^il1 %d+ %d+ %d+ %w+ (%w+) '
