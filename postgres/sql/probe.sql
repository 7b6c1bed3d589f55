-- Fails if a part of the schema is missing, or the tables may not be read.
SELECT 'interlock_join'::regproc, 'interlock_leave'::regproc, 'interlock_wake'::regproc,
       'interlock_patch'::regproc, 'interlock_raise'::regproc
FROM interlock_leases, interlock_registers
WHERE false
