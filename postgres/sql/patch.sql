SELECT interlock_patch($namespace, $now + $ttl, $names, $counts, $olds, $news)
