SELECT COALESCE(MAX(value), 0) FROM interlock_registers WHERE namespace = $namespace AND name = $name
