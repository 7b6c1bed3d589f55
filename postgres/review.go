package postgres

import (
	"cmp"
	"context"
	_ "embed"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow"
)

var (
	//go:embed sql/settings.sql
	settingsSQL string
	//go:embed sql/probe.sql
	probeSQL string
)

// settings holds the server's, by name, and under "unlogged" the tables that are.
type settings map[string]string

func (d *database) settings(ctx context.Context) (settings, error) {
	rows, err := d.send(ctx, settingsSQL)
	s := settings{}
	for _, row := range rows {
		s[row[0]] = row[1]
	}
	return s, classify(err)
}

func (d *database) Prepare(ctx context.Context) (durable bool, err error) {
	s, err := d.settings(ctx)
	if err != nil {
		return false, err
	}
	if err := s.judge(d.params).Refusal(); err != nil {
		return false, err
	}
	d.unsynced.Store(s["synchronous_commit"] == "off")
	return s.durable(), d.Exec(ctx, probeSQL)
}

func (d *database) Review(ctx context.Context) ([]driver.Finding, error) {
	s, err := d.settings(ctx)
	if err != nil {
		return nil, err
	}
	return s.judge(d.params), nil
}

// durable reports whether a commit waits until a standby has it on disk.
func (s settings) durable() bool {
	commit := s["synchronous_commit"]
	return s["synchronous_standby_names"] != "" && commit != "local" && commit != "remote_write" && s["fsync"] == "on"
}

func (s settings) judge(p params) (findings leaserow.Findings) {
	findings.Check("transaction_read_only", s["transaction_read_only"], s["transaction_read_only"] != "off", driver.Unsafe,
		"this server is a standby or takes no writes; connect to the primary")
	findings.Check("fsync", s["fsync"], s["fsync"] != "on", leaserow.UnsafeUnless(p.allowUnsynced),
		"a power cut could forget a lock that is still held; turn it on, or accept that with allow_unsynced=true")
	findings.Check("the list of unlogged tables", cmp.Or(s["unlogged"], "empty"), s["unlogged"] != "", driver.Unsafe,
		"a crash would empty them; run ALTER TABLE ... SET LOGGED")
	findings.Check("synchronous_standby_names", cmp.Or(s["synchronous_standby_names"], "empty"), !s.durable(), driver.Risky,
		"a failover could lose locks; if there are standbys, name one here and set synchronous_commit to on")
	findings.Check("autovacuum", s["autovacuum"], s["autovacuum"] != "on", driver.Risky,
		"the tables would grow with every key; turn it on")
	return findings
}
