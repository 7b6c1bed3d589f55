DELETE FROM $table WHERE namespace = $namespace
