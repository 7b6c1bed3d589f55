SELECT COALESCE(MAX(token), 0) FROM interlock_leases WHERE namespace = $namespace
