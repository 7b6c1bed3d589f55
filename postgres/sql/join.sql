SELECT interlock_join($namespace, $ttl, $max_line, $name, $mark, $tail, $conflict, $queue, $tokens, $min_token) $batch
