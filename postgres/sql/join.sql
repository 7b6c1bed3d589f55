SELECT interlock_join($namespace, $now, $ttl, $max_line, $names, $marks, $tails, $conflicts, $queues, $counts, $min_tokens)
