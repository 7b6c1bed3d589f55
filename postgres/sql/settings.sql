SELECT name, current_setting(name)
FROM unnest(ARRAY['transaction_read_only', 'fsync', 'synchronous_commit', 'synchronous_standby_names', 'autovacuum']) name
UNION ALL
SELECT 'unlogged', string_agg(relname, ', ' ORDER BY relname)
FROM pg_class
WHERE oid IN (to_regclass('interlock_leases'), to_regclass('interlock_registers')) AND relpersistence <> 'p'
