SELECT interlock_raise($namespace, $name, $value)
