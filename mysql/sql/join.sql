-- The floor is read under a lock, so that pruning cannot move a row's token
-- to it unseen. LAST_INSERT_ID returns the token of an entry that holds at once.
-- It is part of a sum because the optimizer would drop it from an OR.
-- The result is the same whether or not an assignment sees those before it.
INSERT INTO interlock_leases (namespace, name, version, token, expires, line)
SELECT $namespace, $name, 1,
       LAST_INSERT_ID(GREATEST($now, f.value + 1, $min_token)) + $tokens - 1,
       $now + $ttl,
       CONCAT($mark, $now + $ttl, ' ', $now, ' ', GREATEST($now, f.value + 1, $min_token), $tail)
FROM $batch interlock_registers f
WHERE f.namespace = $namespace AND f.name = X''
$floor_lock
ON DUPLICATE KEY UPDATE
    version = version + SIGN(
        LAST_INSERT_ID(IF(LOCATE($conflict, line) OR LOCATE($mark, line) OR LENGTH(line) >= $max_line,
                          0, GREATEST(token + 1, $now, f.value + 1, $min_token)))
        + $queue + LOCATE($mark, line)),
    line = IF(($queue OR LOCATE($conflict, line) = 0) AND LOCATE($mark, line) = 0 AND LENGTH(line) < $max_line,
              CONCAT(line, $mark, $now + $ttl, ' ', $now, ' ', GREATEST(token + 1, $now, f.value + 1, $min_token), $tail),
              line),
    token = IF($queue OR LOCATE($conflict, line) = 0 OR LOCATE($mark, line),
               GREATEST(token + 1, $now, f.value + 1, $min_token) + $tokens - 1, token),
    expires = IF($queue OR LOCATE($conflict, line) = 0 OR LOCATE($mark, line),
                 GREATEST(expires, $now + $ttl), expires)
