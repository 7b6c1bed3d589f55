-- A row that is pruned and made again restarts its version, but never repeats a token.
UPDATE interlock_leases
SET version = version + 1, token = $new_token, line = $new_line
WHERE namespace = $namespace AND name = $name AND version = $version AND token = $token
