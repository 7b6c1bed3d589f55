-- One row for each key in use. Times are Unix microseconds.
CREATE TABLE IF NOT EXISTS interlock_leases (
    namespace VARBINARY(128)  NOT NULL,
    name      VARBINARY(1536) NOT NULL,
    version   BIGINT          NOT NULL,
    token     BIGINT          NOT NULL, -- the highest reserved
    expires   BIGINT          NOT NULL, -- no entry outlasts this
    line      MEDIUMBLOB      NOT NULL, -- the holders, then the waiters
    PRIMARY KEY (namespace, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Numbers that only rise: each namespace's token floor, and run-once marks.
CREATE TABLE IF NOT EXISTS interlock_registers (
    namespace VARBINARY(128)  NOT NULL,
    name      VARBINARY(1536) NOT NULL,
    value     BIGINT          NOT NULL,
    PRIMARY KEY (namespace, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Rows that strategy=for-update locks and never commits.
CREATE TABLE IF NOT EXISTS interlock_gates (
    id VARBINARY(96) NOT NULL,
    PRIMARY KEY (id)
) ENGINE = InnoDB;
