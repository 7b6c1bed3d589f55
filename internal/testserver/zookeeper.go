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

// ZooKeeperOptions vary a server. The zero value suits tests: it grants session
// timeouts from 200 ms to a minute, and leaves syncing to the system.
type ZooKeeperOptions struct {
	// Production syncs every write and uses the JVM's full compiler, for benchmarks.
	Production bool
	// TLS makes the server take only TLS, and only from clients with a certificate.
	TLS bool
	// Config holds further lines of zoo.cfg, such as "maxSessionTimeout=2000".
	Config []string
	// JVM holds further flags for java.
	JVM []string
}

// ZooKeeper is one server, alone or in an ensemble.
type ZooKeeper struct {
	*Process
	Certs Certs // if it takes TLS

	plainAddr string // answers four-letter words; the same as Addr without TLS
}

// StartZooKeeper starts a single server.
func StartZooKeeper(opts ZooKeeperOptions) (*ZooKeeper, error) {
	z, err := newZooKeeper(opts)
	if err != nil {
		return nil, err
	}
	if err := z.Start(); err != nil {
		return nil, errors.Join(err, z.Close())
	}
	return z, nil
}

// URL returns the server's address as a backend URL, with no parameters.
func (z *ZooKeeper) URL() string { return "zookeeper://" + z.Addr }

// Wipe kills the server and starts it again with no data.
func (z *ZooKeeper) Wipe() error {
	z.Kill()
	if err := os.RemoveAll(filepath.Join(z.Dir, "version-2")); err != nil {
		return err
	}
	return z.Start()
}

// Ask returns the server's answer to a four-letter word, such as "mntr".
func (z *ZooKeeper) Ask(ctx context.Context, word string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", z.plainAddr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func (z *ZooKeeper) ready(ctx context.Context) error {
	if _, err := z.mode(ctx); err != nil || z.Addr == z.plainAddr {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", z.Addr) // the TLS port opens last
	if err != nil {
		return err
	}
	return conn.Close()
}

// mode is standalone, leader or follower, once the server takes clients.
func (z *ZooKeeper) mode(ctx context.Context) (string, error) {
	answer, err := z.Ask(ctx, "srvr")
	if err != nil {
		return "", err
	}
	_, rest, serving := strings.Cut(answer, "Mode: ")
	if !serving {
		return "", fmt.Errorf("not serving: %q", answer)
	}
	mode, _, _ := strings.Cut(rest, "\n")
	return mode, nil
}

// Java returns a command that runs a small, quick-starting JVM with jars from
// the system's folder of them, named without their extension.
func Java(jars []string, args ...string) (*exec.Cmd, error) {
	java, err := Find("java")
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(jars))
	for i, jar := range jars {
		if paths[i], err = Find("/usr/share/java/" + jar + ".jar"); err != nil {
			return nil, err
		}
	}
	flags := []string{"-Xms32m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", strings.Join(paths, string(filepath.ListSeparator))}
	return exec.Command(java, append(flags, args...)...), nil
}

func newZooKeeper(opts ZooKeeperOptions) (*ZooKeeper, error) {
	args := []string{"-Dzookeeper.jmx.log4j.disable=true", "-Dzookeeper.jmx.disable=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}
	if !opts.Production {
		args = append(args, "-XX:TieredStopAtLevel=1", "-Dzookeeper.forceSync=no", "-Dzookeeper.preAllocSize=1024")
	}
	args = append(args, opts.JVM...)
	args = append(args, "org.apache.zookeeper.server.quorum.QuorumPeerMain", "./zoo.cfg")
	// The zookeeper jar names the others that it needs, but for the one that TLS does.
	java, err := Java([]string{"slf4j-simple", "zookeeper", "netty-codec"}, args...)
	if err != nil {
		return nil, err
	}
	p, err := NewProcess("zookeeper")
	if err != nil {
		return nil, err
	}
	z := &ZooKeeper{Process: p, plainAddr: p.Addr}
	p.Command = func() *exec.Cmd { return exec.Command(java.Path, java.Args[1:]...) }
	p.Ready = z.ready
	if err := z.configure(opts); err != nil {
		return nil, errors.Join(err, z.Close())
	}
	return z, nil
}

func (z *ZooKeeper) configure(opts ZooKeeperOptions) (err error) {
	var tls []string
	if opts.TLS {
		if tls, err = z.configureTLS(); err != nil {
			return err
		}
	}
	lines := slices.Concat([]string{
		"dataDir=" + z.Dir,
		"clientPortAddress=127.0.0.1",
		"clientPort=" + Port(z.plainAddr),
		"tickTime=100",
		"maxSessionTimeout=60000",
		"initLimit=200", // in ticks, with room for a busy machine
		"syncLimit=50",
		"maxClientCnxns=0",
		"admin.enableServer=false",
		"4lw.commands.whitelist=*",
	}, tls, opts.Config)
	return os.WriteFile(filepath.Join(z.Dir, "zoo.cfg"), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

func (z *ZooKeeper) configureTLS() (lines []string, err error) {
	if z.plainAddr, err = FreeAddr(); err != nil {
		return nil, err
	}
	if z.Certs, err = WriteCerts(z.Dir); err != nil {
		return nil, err
	}
	key, keyErr := os.ReadFile(z.Certs.Key)
	cert, certErr := os.ReadFile(z.Certs.Cert)
	keyStore := filepath.Join(z.Dir, "keystore.pem")
	return []string{
		"secureClientPortAddress=127.0.0.1",
		"secureClientPort=" + Port(z.Addr),
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
		"ssl.keyStore.location=" + keyStore,
		"ssl.trustStore.location=" + z.Certs.CA,
	}, errors.Join(keyErr, certErr, os.WriteFile(keyStore, append(key, cert...), 0o600))
}
