package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Postgres is a PostgreSQL server with default durability. It offers TLS.
type Postgres struct {
	*Process
	Certs Certs
}

// URL returns the server's URL, with no parameters, for Interlock or for pgx.
func (pg *Postgres) URL() string { return sqlURL("postgres", pg.Addr) }

// StartPostgres starts PostgreSQL, with any further settings as name=value.
func StartPostgres(settings ...string) (*Postgres, error) {
	pg, err := startPostgres(settings, "initdb", "--username="+SQLUser, "--pwfile=password",
		"--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
	if err != nil {
		return nil, err
	}
	create := exec.Command(postgresTool("createdb"), "--maintenance-db="+postgresLogin(pg.Addr), SQLDatabase)
	if err := runSetup(create); err != nil {
		return nil, errors.Join(err, pg.Close())
	}
	return pg, nil
}

// StartStandby starts a read-only server that streams from pg.
func (pg *Postgres) StartStandby() (*Postgres, error) {
	return startPostgres(nil, "pg_basebackup", "--dbname="+postgresLogin(pg.Addr),
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync")
}

// Close stops the server and removes its folder.
func (pg *Postgres) Close() error {
	// A killed server would leave its shared memory behind.
	if pg.running() && pg.cmd.Process.Signal(syscall.SIGQUIT) == nil {
		select {
		case <-pg.exited:
		case <-time.After(2 * time.Second):
		}
	}
	return pg.Process.Close()
}

// startPostgres starts a server on the data that tool makes.
func startPostgres(settings []string, tool string, toolArgs ...string) (_ *Postgres, err error) {
	if _, err := Find(postgresTool("initdb")); err != nil {
		return nil, err
	}
	p, err := NewProcess("postgres")
	if err != nil {
		return nil, err
	}
	defer closeOnError(p, &err)
	pg := &Postgres{Process: p}
	if pg.Certs, err = WriteCerts(p.Dir); err != nil {
		return nil, err
	}
	if err := writeUnprivileged(p.Dir, "password", SQLPassword); err != nil {
		return nil, err
	}
	if err := runSetup(unprivileged(p.Dir, postgresTool(tool), append(toolArgs, "--pgdata=data")...)); err != nil {
		return nil, err
	}
	args := []string{"-D", "data"}
	for _, setting := range append([]string{
		"listen_addresses=127.0.0.1", "port=" + Port(p.Addr), "unix_socket_directories=",
		"max_connections=1000", "dynamic_shared_memory_type=mmap",
		"ssl=on", "ssl_ca_file=" + pg.Certs.CA, "ssl_cert_file=" + pg.Certs.Cert, "ssl_key_file=" + pg.Certs.Key,
	}, settings...) {
		args = append(args, "-c", setting)
	}
	p.Command = func() *exec.Cmd { return unprivileged(p.Dir, postgresTool("postgres"), args...) }
	p.Ready = postgresReady(p.Addr)
	return pg, p.Start()
}

// PgBouncer is a pooler in transaction mode.
type PgBouncer struct{ *Process }

// URL returns the pooler's URL, with no parameters.
func (b *PgBouncer) URL() string { return sqlURL("postgres", b.Addr) }

// StartPgBouncer starts a pooler in front of pg.
func StartPgBouncer(pg *Postgres) (_ *PgBouncer, err error) {
	program, err := Find("pgbouncer", "/usr/sbin/pgbouncer")
	if err != nil {
		return nil, err
	}
	p, err := NewProcess("pgbouncer")
	if err != nil {
		return nil, err
	}
	defer closeOnError(p, &err)
	if err := errors.Join(
		writeUnprivileged(p.Dir, "users", fmt.Sprintf("%q %q\n", SQLUser, SQLPassword)),
		writeUnprivileged(p.Dir, "pgbouncer.ini", fmt.Sprintf(pgBouncerConfig, Port(pg.Addr), Port(p.Addr))),
	); err != nil {
		return nil, err
	}
	p.Command = func() *exec.Cmd { return unprivileged(p.Dir, program, "pgbouncer.ini") }
	p.Ready = postgresReady(p.Addr)
	return &PgBouncer{p}, p.Start()
}

const pgBouncerConfig = `[databases]
* = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = transaction
max_client_conn = 900
server_login_retry = 0.1
`

// postgresTool returns the path of one of the server's programs, or else its bare name.
func postgresTool(name string) string {
	if path, err := Find("/usr/lib/postgresql/*/bin/"+name, name); err == nil {
		return path
	}
	return name
}

func postgresLogin(addr string) string {
	return fmt.Sprintf("host=127.0.0.1 port=%s user=%s password=%s dbname=postgres sslmode=disable", Port(addr), SQLUser, SQLPassword)
}

func postgresReady(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		return runSetup(exec.CommandContext(ctx, postgresTool("pg_isready"), "--dbname="+postgresLogin(addr)))
	}
}

// nobody is the user that stands in for root, as whom neither server will run.
const nobody = 65534

// writeUnprivileged adds a file to dir, and hands all that dir holds to the server's user.
func writeUnprivileged(dir, name, content string) error {
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil || os.Geteuid() != 0 {
		return err
	}
	return filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		return errors.Join(err, os.Chown(path, nobody, nobody))
	})
}

func unprivileged(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if os.Geteuid() == 0 {
		runAsNobody(cmd)
	}
	return cmd
}
