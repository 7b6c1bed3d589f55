SELECT table_name, engine
FROM information_schema.tables
WHERE table_schema = DATABASE() AND table_name IN ('interlock_leases', 'interlock_registers', 'interlock_gates')
ORDER BY table_name
