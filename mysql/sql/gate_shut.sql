INSERT INTO interlock_gates (id) VALUES ($id)
