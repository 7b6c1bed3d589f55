-- READ COMMITTED takes no lock on a gate that is not there. The server drops the
-- gate of a client that has been silent for wait_timeout.
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET SESSION autocommit = 0, innodb_lock_wait_timeout = 1, wait_timeout = $seconds
