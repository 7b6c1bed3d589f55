package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

// A session is a client, ours or the user's, and what is known about its life.
// When the server ends one session, the client goes on with a new one.
type session struct {
	conn *zk.Conn
	link *link // nil if conn is the user's
	live liveness

	requested time.Duration // the timeout

	acl      atomic.Pointer[[]zk.ACL] // for new nodes
	loggedIn bool
}

func borrowSession(conn *zk.Conn, timeout time.Duration) *session {
	return &session{conn: conn, live: liveness{timeout: timeout}, requested: timeout}
}

func openSession(network driver.Network, timeout time.Duration) (*session, error) {
	s := &session{live: liveness{timeout: timeout}, requested: timeout}
	link, err := newLink(network, &s.live)
	s.link, s.conn = link, link.conn
	return s, err
}

var errDisconnected = errors.New("no ZooKeeper server has accepted a session")

// awaitServer returns once there is a connection. Without one the client would
// queue requests for however long the outage lasts. If hasty, it gives up as
// soon as every host has failed.
func (s *session) awaitServer(ctx context.Context, hasty bool) error {
	for pause := 250 * time.Microsecond; s.conn.State() != zk.StateHasSession; pause = min(2*pause, 10*time.Millisecond) {
		err := s.whyDisconnected()
		if driver.IsPermanent(err) || hasty && err != nil {
			return err
		}
		if !sleep.For(ctx, pause) {
			return cmp.Or(err, errDisconnected)
		}
	}
	return nil
}

func (s *session) whyDisconnected() error {
	if s.link != nil {
		if failure := s.link.failure.Load(); failure != nil {
			return *failure
		}
	}
	return nil
}

// introduce logs in, and learns what the session's safety depends on. Calls to
// it do not overlap.
func (s *session) introduce() error {
	identify := s.logIn
	if s.link == nil {
		identify = s.inspect
	}
	if err := identify(); err != nil {
		return err
	}
	voters, err := s.voters()
	if err != nil && !rejected(err) {
		return err
	}
	s.live.setStandalone(err == nil && voters == 0)
	return nil
}

func (s *session) logIn() error {
	acl, user, password := zk.WorldACL(zk.PermAll), s.link.network.User, s.link.network.Password
	if user != "" {
		acl = zk.DigestACL(zk.PermAll, user, password)
		if !s.loggedIn { // after that, the client repeats it on each connection
			if err := s.conn.AddAuth("digest", []byte(user+":"+password)); err != nil {
				return err
			}
			s.loggedIn = true
		}
	}
	s.acl.Store(&acl)
	return nil
}

// inspect finds out whether the user's client has logged in, and its timeout.
func (s *session) inspect() error {
	// This node always exists, but the server looks at the ACL first.
	acl := zk.AuthACL(zk.PermAll)
	switch _, err := s.conn.Create("/zookeeper", nil, zk.FlagPersistent, acl); {
	case errors.Is(err, zk.ErrInvalidACL):
		acl = zk.WorldACL(zk.PermAll)
	case err != nil && !rejected(err):
		return err
	}
	s.acl.Store(&acl)

	// There is no getter, and the timeout that the user asked for may have been
	// clamped. The client writes the field only during a handshake, and the request
	// above came after that.
	granted := reflect.ValueOf(s.conn).Elem().FieldByName("sessionTimeoutMs")
	if !granted.CanInt() {
		return fmt.Errorf("%w: this version of the zk package hides its session timeout; use interlock.Open", driver.ErrUnsupported)
	}
	s.live.setTimeout(time.Duration(granted.Int()) * time.Millisecond)
	return nil
}

// voters counts the servers that elect the leader. A standalone server has none.
func (s *session) voters() (int, error) {
	config, _, err := s.conn.Get("/zookeeper/config")
	return strings.Count(string(config), "server.") - strings.Count(string(config), ":observer"), err
}

// A txn is a list of requests that take effect together or not at all.
type txn []any

// commit runs t. If the server rejects it, culprit is the index of the reason.
func (s *session) commit(t txn) (results []zk.MultiResponse, culprit int, err error) {
	sent := time.Now()
	results, err = s.conn.Multi(t...)
	// The client cannot decode the result of creating a container. Only a
	// committed transaction has one, and the results before it are good.
	if errors.Is(err, zk.ErrAPIError) && len(results) > 0 && len(results) < len(t) {
		if create, ok := t[len(results)].(*zk.CreateRequest); ok && create.Flags == zk.FlagContainer {
			err = nil
		}
	}
	if err == nil {
		s.live.answered(sent, true)
	}
	for culprit < len(results) && results[culprit].Error == nil {
		culprit++
	}
	return results, culprit, err
}

// commitEach runs independent requests in few transactions. It skips those whose
// node is gone or, for a delete, has children.
func (s *session) commitEach(requests txn) error {
	var failure atomic.Pointer[error]
	for batch := range slices.Chunk(requests, maxBatch) {
		together(batch, func(group []any) error {
			_, _, err := s.commit(group)
			return err
		}, func(_ any, err error) {
			if !rejected(err) || denied(err) {
				failure.Store(&err)
			}
		})
		if err := failure.Load(); err != nil {
			return *err
		}
	}
	return nil
}

func (s *session) create(path string, data []byte, flags int32) *zk.CreateRequest {
	return &zk.CreateRequest{Path: path, Data: data, Acl: *s.acl.Load(), Flags: flags}
}

const anyVersion = -1

// rejected reports whether err is the server's refusal, which changed nothing.
func rejected(err error) bool {
	return errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrNodeExists) || errors.Is(err, zk.ErrNotEmpty) ||
		errors.Is(err, zk.ErrBadVersion) || errors.Is(err, zk.ErrNoChildrenForEphemerals) || denied(err)
}

func denied(err error) bool {
	return errors.Is(err, zk.ErrNoAuth) || errors.Is(err, zk.ErrAuthFailed) || errors.Is(err, zk.ErrInvalidACL)
}

// explain marks the errors that are not outages.
func explain(err error) error {
	switch {
	case denied(err):
		return fmt.Errorf("%w: %w; check the login, and the ACLs of the namespace and the key", driver.ErrDenied, err)
	case errors.Is(err, zk.ErrNoChildrenForEphemerals):
		return fmt.Errorf("%w: another program has an ephemeral node at the key's path; use another namespace", driver.ErrUnsupported)
	}
	return err
}

// ignore drops err if it is the expected one.
func ignore(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
