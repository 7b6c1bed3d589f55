/* Whenever a row changes size, InnoDB moves every lock that waits for it, and a few
   hundred of those stall the server. So a crowd waits at the floor's row instead. */
COALESCE((SELECT value FROM interlock_registers WHERE namespace = $namespace AND name = X'' FOR UPDATE), 0) >= 0 AND
