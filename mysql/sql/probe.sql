-- Fails if a table is missing, and counts the floor's row.
SELECT COUNT(*), (SELECT 1 FROM interlock_leases WHERE FALSE), (SELECT 1 FROM $gates WHERE FALSE)
FROM interlock_registers
WHERE namespace = $namespace AND name = X''
