package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/interlock-go/interlock/internal/sleep"
)

// A ZooKeeperEnsemble is three servers that elect a leader.
type ZooKeeperEnsemble struct{ Members []*ZooKeeper }

// StartZooKeeperEnsemble starts the servers and waits until all take clients.
func StartZooKeeperEnsemble(opts ZooKeeperOptions) (*ZooKeeperEnsemble, error) {
	e := new(ZooKeeperEnsemble)
	if err := e.start(opts); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *ZooKeeperEnsemble) start(opts ZooKeeperOptions) error {
	const size = 3
	opts.Config = slices.Clone(opts.Config)
	for id := range size {
		quorum, quorumErr := FreeAddr()
		election, electionErr := FreeAddr()
		if err := errors.Join(quorumErr, electionErr); err != nil {
			return err
		}
		opts.Config = append(opts.Config, fmt.Sprintf("server.%d=%s:%s", id+1, quorum, Port(election)))
	}
	for id := range size {
		z, err := newZooKeeper(opts)
		if err != nil {
			return err
		}
		e.Members = append(e.Members, z)
		if err := os.WriteFile(filepath.Join(z.Dir, "myid"), []byte(strconv.Itoa(id+1)), 0o600); err != nil {
			return err
		}
		if err := z.Launch(); err != nil {
			return err
		}
	}
	for _, z := range e.Members {
		if err := z.AwaitReady(); err != nil {
			return err
		}
	}
	return nil
}

// Addrs returns the members' client addresses.
func (e *ZooKeeperEnsemble) Addrs() []string {
	addrs := make([]string, len(e.Members))
	for i, z := range e.Members {
		addrs[i] = z.Addr
	}
	return addrs
}

// URL returns the ensemble's address as a backend URL, with no parameters.
func (e *ZooKeeperEnsemble) URL() string { return "zookeeper://" + strings.Join(e.Addrs(), ",") }

// Leader waits until a member leads, and returns it.
func (e *ZooKeeperEnsemble) Leader(ctx context.Context) (*ZooKeeper, error) {
	for {
		for _, z := range e.Members {
			ask, cancel := context.WithTimeout(ctx, time.Second) // it may be paused
			mode, _ := z.mode(ask)
			cancel()
			if mode == "leader" {
				return z, nil
			}
		}
		if !sleep.For(ctx, 20*time.Millisecond) {
			return nil, fmt.Errorf("no leader: %w", ctx.Err())
		}
	}
}

// Close kills the servers and removes their folders.
func (e *ZooKeeperEnsemble) Close() error {
	var errs []error
	for _, z := range e.Members {
		errs = append(errs, z.Close())
	}
	return errors.Join(errs...)
}
