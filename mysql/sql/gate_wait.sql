/*M! SET STATEMENT max_statement_time = $seconds FOR */
SELECT /*+ MAX_EXECUTION_TIME($milliseconds) */ id FROM interlock_gates WHERE id = $id FOR UPDATE
