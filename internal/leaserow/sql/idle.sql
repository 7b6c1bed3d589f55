SELECT name, token
FROM interlock_leases
WHERE namespace = $namespace AND name > $after AND (line = $empty OR expires < $now)
ORDER BY name
LIMIT $limit
