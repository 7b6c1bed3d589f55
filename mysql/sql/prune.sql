/*M! SET STATEMENT sql_safe_updates = 0 FOR */
DELETE l FROM $batch interlock_leases l FORCE INDEX (PRIMARY)
WHERE l.namespace = $namespace AND l.name = $name
  AND l.token <= $floor AND (l.line = X'' OR l.expires < $now)
