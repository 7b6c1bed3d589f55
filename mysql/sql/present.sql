SELECT l.name FROM $batch interlock_leases l FORCE INDEX (PRIMARY)
WHERE l.namespace = $namespace AND l.name = $name AND LOCATE($mark, l.line) > 0
