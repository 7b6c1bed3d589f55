SELECT interlock_leave($namespace, $name, $mark) $batch
