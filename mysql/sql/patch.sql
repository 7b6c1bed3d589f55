/*M! SET STATEMENT sql_safe_updates = 0 FOR */
UPDATE $batch interlock_leases l FORCE INDEX (PRIMARY)
SET l.version = l.version + 1, l.line = $patched, l.expires = GREATEST(l.expires, $now + $ttl)
WHERE $crowd l.namespace = $namespace AND l.name = $name AND l.line <> $patched
