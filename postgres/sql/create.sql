-- IF NOT EXISTS fails when two sessions race, so they take turns.
SELECT pg_advisory_xact_lock(hashtextextended('interlock schema', 0));
$schema
