SELECT name, version, token, line, $now,
       COALESCE((SELECT value FROM interlock_registers WHERE namespace = $namespace AND name = $empty), 0)
FROM interlock_leases
WHERE namespace = $namespace AND $filter
