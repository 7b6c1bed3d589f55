package mysql

import (
	"context"
	_ "embed"
	"strconv"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
)

var (
	//go:embed sql/settings.sql
	settingsSQL string
	//go:embed sql/engines.sql
	enginesSQL string
	//go:embed sql/probe.sql
	probeSQL string
)

// leastPacket is well above the longest line. The server turns a string that
// outgrows max_allowed_packet into NULL, which a lax SQL mode stores as no holders.
const leastPacket = 4 * leaserow.MaxLine

// Prepare never reports a durable server. Replication is asynchronous, or falls
// back to that after a timeout, or depends on how the other members are set up.
func (d *database) Prepare(ctx context.Context) (durable bool, err error) {
	findings, err := d.Review(ctx)
	if err != nil {
		return false, err
	}
	if err := leaserow.Findings(findings).Refusal(); err != nil {
		return false, err
	}
	gates := "DUAL"
	if d.strategy == ForUpdate {
		gates = "interlock_gates"
	}
	floors, err := d.Query(ctx, leaserow.Expand(probeSQL, d.vars, leaserow.Vars{"gates": gates}))
	if err == nil && floors[0][0] == "0" {
		_, err = d.Raise(ctx, driver.Floor, 0)
	}
	return false, err
}

func (d *database) Review(ctx context.Context) ([]driver.Finding, error) {
	rows, err := d.Query(ctx, settingsSQL)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, row := range rows {
		settings[row[0]] = row[1]
	}
	findings := d.judge(settings)

	tables, err := d.Query(ctx, enginesSQL)
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		name, engine := table[0], table[1]
		findings.Check("the engine of "+name, engine, engine != "InnoDB", driver.Unsafe,
			"a crash could lose locks; run ALTER TABLE "+name+" ENGINE = InnoDB")
	}
	return findings, nil
}

func (p params) judge(settings map[string]string) (findings leaserow.Findings) {
	check := func(name string, bad func(string) bool, verdict driver.Verdict, advice string) {
		if value, ok := settings[name]; ok {
			findings.Check(name, value, bad(value), verdict, advice)
		}
	}
	not := func(good string) func(string) bool {
		return func(value string) bool { return value != good }
	}

	const replica = "this server is a replica or takes no writes; connect to the primary"
	check("read_only", not("OFF"), driver.Unsafe, replica)
	check("innodb_read_only", not("OFF"), driver.Unsafe, replica)

	const writers = "clients of different writers could hold one key; send every client to the same writer and set single_writer=true"
	check("wsrep_on", not("OFF"), leaserow.UnsafeUnless(p.singleWriter), writers)
	check("group_replication_single_primary_mode", not("ON"), leaserow.UnsafeUnless(p.singleWriter), writers)
	check("auto_increment_increment", not("1"), driver.Risky,
		"this often means that several servers take writes; make sure that every client uses the same one")

	check("innodb_flush_log_at_trx_commit", func(value string) bool { return value == "0" || value == "2" },
		leaserow.UnsafeUnless(p.allowUnsynced),
		"a crash could forget a lock that is still held; set it to 1, or accept that with allow_unsynced=true")
	check("autocommit", not("ON"), driver.Unsafe,
		"locks would never be committed; add autocommit=1 to the pool's DSN")
	check("max_allowed_packet", func(value string) bool {
		size, err := strconv.ParseInt(value, 10, 64)
		return err != nil || size < leastPacket
	}, driver.Unsafe, "a long line of waiters would not fit; set it to 4M or more")

	if settings["log_bin"] == "ON" {
		check("sync_binlog", not("1"), driver.Risky, "after a power cut a replica could lack locks; set it to 1")
		if p.strategy == ForUpdate {
			check("binlog_format", func(value string) bool { return value == "STATEMENT" }, driver.Unsafe,
				"gates need READ COMMITTED, which cannot be logged that way; set it to ROW, or use strategy=optimistic")
		}
	}
	return findings
}
