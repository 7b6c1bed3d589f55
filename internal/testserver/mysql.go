package testserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// The login, with every right, and the database of each SQL server.
const (
	SQLUser     = "interlock"
	SQLPassword = "sql-test-password"
	SQLDatabase = "interlock"
)

// MySQL is a MySQL or MariaDB server with default durability. It offers TLS.
type MySQL struct {
	*Process
	Certs Certs
}

// URL returns the server's Interlock URL, with no parameters.
func (m *MySQL) URL() string { return sqlURL("mysql", m.Addr) }

// DSN returns the server's address for github.com/go-sql-driver/mysql.
func (m *MySQL) DSN() string {
	return fmt.Sprintf("%s:%s@tcp(%s)/%s", SQLUser, SQLPassword, m.Addr, SQLDatabase)
}

func sqlURL(scheme, addr string) string {
	return fmt.Sprintf("%s://%s:%s@%s/%s", scheme, SQLUser, SQLPassword, addr, SQLDatabase)
}

// MariaDBOnly reports whether the user has chosen to test without MySQL itself.
// Callers then leave out StartMySQL, which would fail.
func MariaDBOnly() bool { return os.Getenv("INTERLOCK_TEST_MYSQL") == "mariadb-only" }

// StartMySQL starts MySQL 8.4, with any further flags for mysqld.
func StartMySQL(flags ...string) (*MySQL, error) {
	// Not from PATH, where mysqld is often MariaDB.
	server, err := Find(filepath.Join(ToolsDir(), "mysql", "bin", "mysqld"))
	if err != nil {
		return nil, err
	}
	return startMySQL("mysql", []string{server, "--initialize-insecure"}, server, append([]string{"--mysqlx=OFF"}, flags...))
}

// StartMariaDB starts MariaDB, with any further flags for mariadbd.
func StartMariaDB(flags ...string) (*MySQL, error) {
	server, serverErr := Find("mariadbd", "/usr/sbin/mariadbd")
	install, installErr := Find("mariadb-install-db")
	if err := errors.Join(serverErr, installErr); err != nil {
		return nil, err
	}
	return startMySQL("mariadb", []string{install, "--skip-test-db", "--skip-name-resolve"}, server, flags)
}

func startMySQL(name string, install []string, server string, flags []string) (_ *MySQL, err error) {
	p, err := NewProcess(name)
	if err != nil {
		return nil, err
	}
	defer closeOnError(p, &err)
	m := &MySQL{Process: p}
	if m.Certs, err = WriteCerts(p.Dir); err != nil {
		return nil, err
	}
	setup := filepath.Join(p.Dir, "setup.sql")
	if err := os.WriteFile(setup, []byte(mysqlSetup), 0o600); err != nil {
		return nil, err
	}
	// A server that starts deletes the temporary tables that it finds in tmpdir.
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(p.Dir, "data"), "--tmpdir=" + p.Dir}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	if err := runSetup(exec.Command(install[0], slices.Concat(common, install[1:])...)); err != nil {
		return nil, err
	}
	args := slices.Concat(common, []string{
		"--bind-address=127.0.0.1", "--port=" + Port(p.Addr), "--socket=mysql.sock", "--skip-name-resolve",
		"--max-connections=1000", "--max-connect-errors=1000000", "--init-file=" + setup,
		"--ssl-ca=" + m.Certs.CA, "--ssl-cert=" + m.Certs.Cert, "--ssl-key=" + m.Certs.Key,
	}, flags)
	p.Command = func() *exec.Cmd { return exec.Command(server, args...) }
	p.Ready = func(ctx context.Context) error { return awaitGreeting(ctx, p.Addr) }
	return m, p.Start()
}

var mysqlSetup = strings.NewReplacer("$user", SQLUser, "$password", SQLPassword, "$database", SQLDatabase).Replace(`
SET sql_log_bin = 0;
CREATE DATABASE IF NOT EXISTS $database;
CREATE USER IF NOT EXISTS $user IDENTIFIED BY '$password';
GRANT ALL ON *.* TO $user WITH GRANT OPTION;
`)

// awaitGreeting reads the start of the handshake, which comes after the init file has run.
func awaitGreeting(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, err = io.ReadFull(conn, make([]byte, 5))
	return err
}

// runSetup runs a program that prepares a server, and reports its output if it fails.
func runSetup(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, output)
	}
	return nil
}

func closeOnError(p *Process, err *error) {
	if *err != nil {
		*err = errors.Join(*err, p.Close())
	}
}
