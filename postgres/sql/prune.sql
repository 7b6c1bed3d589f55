-- Skipping rows that are in use means that pruning never waits, so never deadlocks.
DELETE FROM interlock_leases
WHERE ctid = ANY (ARRAY (
    SELECT ctid FROM interlock_leases
    WHERE namespace = $namespace AND name = ANY ($names) AND token <= $floor AND (line = '' OR expires < $now)
    FOR UPDATE SKIP LOCKED
))
