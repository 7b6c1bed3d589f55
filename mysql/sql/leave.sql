/*M! SET STATEMENT sql_safe_updates = 0 FOR */
UPDATE $batch interlock_leases l FORCE INDEX (PRIMARY)
SET l.version = l.version + 1,
    l.line = INSERT(l.line, LOCATE($mark, l.line),
                    LOCATE(']', l.line, LOCATE($mark, l.line)) - LOCATE($mark, l.line) + 1, X'')
WHERE $crowd l.namespace = $namespace AND l.name = $name AND LOCATE($mark, l.line) > 0
