SELECT interlock_leave($namespace, $names, $marks)
