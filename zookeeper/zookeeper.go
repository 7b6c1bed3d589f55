// Package zookeeper keeps locks in ZooKeeper, as ephemeral sequential nodes that
// each watch one predecessor. It is fair and durable, and excludes Curator's
// InterProcessMutex and zk.Lock on the same path.
//
// The URL is zookeeper://user:password@host1:2181,host2:2181. The TTL is the
// session timeout, which the server may clamp: see Guarantees for the one in force.
package zookeeper

import (
	"context"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

func init() { driver.Register("zookeeper", open) }

// New returns a Locker on conn, which it neither closes nor reconfigures. The TTL
// is the timeout that the server granted conn, whatever the options say. If conn
// has logged in, only the same identities can use the nodes that the Locker makes.
//
// On an ensemble New takes a quarter of that timeout, which is how long it takes
// to be sure that the leader has heard from a session opened by someone else.
func New(ctx context.Context, conn *zk.Conn, opts ...interlock.Option) (interlock.Locker, error) {
	return interlock.Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) {
		if conn == nil {
			return nil, fmt.Errorf("%w: the ZooKeeper connection is nil", driver.ErrConfig)
		}
		return newStore(borrowSession(conn, cfg.TTL), cfg.Namespace), nil
	}, opts...)
}

func open(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
	network, err := u.Network(&cfg.Params, zk.DefaultPort)
	switch {
	case err != nil:
		return nil, err
	case u.Path != "":
		return nil, fmt.Errorf("%w: a zookeeper URL has no path; use namespace=a/b to keep locks under /a/b", driver.ErrConfig)
	case (network.User == "") != (network.Password == ""):
		return nil, fmt.Errorf("%w: a ZooKeeper login needs both a user and a password; write user:password@host, or user@host with password_file", driver.ErrConfig)
	}
	if err := cfg.Params.Err(); err != nil {
		return nil, err
	}
	session, err := openSession(network, cfg.TTL)
	if err != nil {
		return nil, err
	}
	return newStore(session, cfg.Namespace), nil
}
