-- LAST_INSERT_ID returns the old value.
INSERT INTO interlock_registers (namespace, name, value)
VALUES ($namespace, $name, LAST_INSERT_ID(0) + $value)
ON DUPLICATE KEY UPDATE value = GREATEST(CAST(LAST_INSERT_ID(value) AS SIGNED), $value)
