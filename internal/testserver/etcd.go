package testserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/interlock-go/interlock/internal/sleep"
)

// EtcdOptions configures etcd. The zero value keeps the server's defaults.
type EtcdOptions struct {
	Flags []string // such as "--election-timeout=500"
	Certs *Certs   // serve TLS, to clients that have a certificate
}

// Etcd is one etcd member.
type Etcd struct {
	*Process
	peerAddr    string
	metricsAddr string
}

// URL returns the member's address as a backend URL.
func (e *Etcd) URL() string { return "etcd://" + e.Addr }

// StartEtcd starts a cluster of one member.
func StartEtcd(opts EtcdOptions) (*Etcd, error) {
	cluster, err := startEtcd(1, opts)
	if err != nil {
		return nil, err
	}
	return cluster.Members[0], nil
}

// EtcdCluster is a cluster of three members.
type EtcdCluster struct{ Members []*Etcd }

// StartEtcdCluster starts three members, and waits until they have a leader.
func StartEtcdCluster(opts EtcdOptions) (*EtcdCluster, error) { return startEtcd(3, opts) }

// Addrs returns where clients connect.
func (c *EtcdCluster) Addrs() []string {
	addrs := make([]string, len(c.Members))
	for i, member := range c.Members {
		addrs[i] = member.Addr
	}
	return addrs
}

// URL returns a backend URL that lists every member.
func (c *EtcdCluster) URL() string { return "etcd://" + strings.Join(c.Addrs(), ",") }

// Leader waits until a member leads, passing over those that are down or paused.
func (c *EtcdCluster) Leader(ctx context.Context) (*Etcd, error) {
	for {
		for _, member := range c.Members {
			if member.leads(ctx) {
				return member, nil
			}
		}
		if !sleep.For(ctx, 20*time.Millisecond) {
			return nil, fmt.Errorf("etcd has no leader: %w", ctx.Err())
		}
	}
}

// Close kills the members and removes their folders.
func (c *EtcdCluster) Close() error {
	var err error
	for _, member := range c.Members {
		err = errors.Join(err, member.Close())
	}
	return err
}

func startEtcd(size int, opts EtcdOptions) (*EtcdCluster, error) {
	c := &EtcdCluster{}
	if err := c.start(size, opts); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *EtcdCluster) start(size int, opts EtcdOptions) error {
	// Not from PATH: a distribution's etcd may be too old to keep leases safely.
	program, err := Find(filepath.Join(ToolsDir(), "bin", "etcd"))
	if err != nil {
		return err
	}
	var peers []string
	for range size {
		process, err := NewProcess("etcd")
		if err != nil {
			return err
		}
		peerAddr, peerErr := FreeAddr()
		metricsAddr, metricsErr := FreeAddr()
		c.Members = append(c.Members, &Etcd{Process: process, peerAddr: peerAddr, metricsAddr: metricsAddr})
		if err := errors.Join(peerErr, metricsErr); err != nil {
			return err
		}
		peers = append(peers, Port(peerAddr)+"=http://"+peerAddr)
	}
	for _, member := range c.Members {
		member.Command = func() *exec.Cmd { return exec.Command(program, member.flags(peers, opts)...) }
		member.Ready = func(ctx context.Context) error {
			_, err := member.get(ctx, "/readyz")
			return err
		}
		if err := member.Launch(); err != nil {
			return err
		}
	}
	for _, member := range c.Members {
		if err := member.AwaitReady(); err != nil {
			return err
		}
	}
	return nil
}

func (e *Etcd) flags(peers []string, opts EtcdOptions) []string {
	clientURL := "http://" + e.Addr
	var tlsFlags []string
	if c := opts.Certs; c != nil {
		clientURL = "https://" + e.Addr
		tlsFlags = []string{"--cert-file=" + c.Cert, "--key-file=" + c.Key, "--trusted-ca-file=" + c.CA, "--client-cert-auth"}
	}
	return append(append([]string{
		"--name=" + Port(e.peerAddr),
		"--data-dir=" + e.DataDir(),
		"--listen-client-urls=" + clientURL,
		"--advertise-client-urls=" + clientURL,
		"--listen-peer-urls=http://" + e.peerAddr,
		"--initial-advertise-peer-urls=http://" + e.peerAddr,
		"--listen-metrics-urls=http://" + e.metricsAddr,
		"--initial-cluster=" + strings.Join(peers, ","),
		"--log-level=error",
	}, tlsFlags...), opts.Flags...)
}

// DataDir is the folder to remove, while the member is down, to make it lose its data.
func (e *Etcd) DataDir() string { return filepath.Join(e.Dir, "data") }

// Metrics returns the member's metrics, in Prometheus's text format.
func (e *Etcd) Metrics(ctx context.Context) (string, error) { return e.get(ctx, "/metrics") }

func (e *Etcd) leads(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	metrics, err := e.Metrics(ctx)
	return err == nil && strings.Contains(metrics, "\netcd_server_is_leader 1\n")
}

func (e *Etcd) get(ctx context.Context, path string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+e.metricsAddr+path, nil)
	if err != nil {
		return "", err
	}
	req.Close = true // an idle connection would look like a leaked goroutine
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, resp.Status, body)
	}
	return string(body), err
}
