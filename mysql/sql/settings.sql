SHOW VARIABLES WHERE Variable_name IN (
    'read_only', 'innodb_read_only', 'wsrep_on', 'group_replication_single_primary_mode',
    'auto_increment_increment', 'innodb_flush_log_at_trx_commit', 'autocommit',
    'max_allowed_packet', 'log_bin', 'binlog_format', 'sync_binlog'
)
