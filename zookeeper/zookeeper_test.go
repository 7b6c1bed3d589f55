package zookeeper

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

func (s site) borrow(conn *zk.Conn) interlock.Locker {
	s.t.Helper()
	l, err := New(s.t.Context(), conn, interlock.WithNamespace(s.namespace), interlock.WithTTL(longTTL))
	check(s.t, err)
	s.t.Cleanup(func() { l.Close() })
	return l
}

func (s site) as(login string) site {
	s.addr = login + "@" + s.addr
	return s
}

func (s site) refused(want error, params ...string) {
	s.t.Helper()
	_, err := interlock.Open(s.t.Context(), s.url(params...))
	wantErr(s.t, err, want)
	if strings.Contains(err.Error(), wrongPassword) {
		s.t.Errorf("the password shows in %q", err)
	}
}

func TestBadURLsAreRefused(t *testing.T) {
	for text, fix := range map[string]string{
		"zookeeper://":                   "zookeeper://localhost:2181",
		"zookeeper://127.0.0.1/locks":    "namespace=",
		"zookeeper://app@127.0.0.1":      "password_file",
		"zookeeper://:pw@127.0.0.1":      "user:password",
		"zookeeper://127.0.0.1?chroot=a": "unknown parameter",
	} {
		_, err := interlock.Open(t.Context(), text)
		wantErr(t, err, driver.ErrConfig)
		if !strings.Contains(err.Error(), fix) {
			t.Errorf("%s: %q does not mention %q", text, err, fix)
		}
	}
	_, err := New(t.Context(), nil)
	wantErr(t, err, driver.ErrConfig)
}

func TestAServerThatIsDownIsUnavailable(t *testing.T) {
	addr, err := testserver.FreeAddr()
	check(t, err)
	_, err = interlock.Open(t.Context(), "zookeeper://"+addr)
	wantErr(t, err, interlock.ErrUnavailable)
	if !strings.Contains(err.Error(), addr) {
		t.Errorf("%q does not name the server", err)
	}
}

func TestALoginProtectsEveryNode(t *testing.T) {
	s := newSite(t)
	file := filepath.Join(t.TempDir(), "password")
	check(t, os.WriteFile(file, []byte("s3cret-word\n"), 0o600))
	lock(t, s.as(login).open(longTTL), "k")
	_, err := s.as("app").open(longTTL, "password_file="+url.QueryEscape(file)).TryLock(t.Context(), "k")
	wantErr(t, err, interlock.ErrBusy)
	s.as("app:" + wrongPassword).refused(interlock.ErrDenied)
	s.refused(interlock.ErrDenied)

	member, stranger := s.dial(longTTL), s.dial(longTTL)
	check(t, member.AddAuth("digest", []byte(login)))
	borrowed := s.borrow(member)
	lock(t, borrowed, "borrowed")
	_, err = borrowed.(interlock.Extended).Raise(t.Context(), "mark", 1)
	check(t, err)
	for _, line := range dump(t, member, "/"+s.namespace, "") {
		path, _, _ := strings.Cut(line, " ")
		_, _, err := stranger.Get("/" + s.namespace + path)
		wantErr(t, err, zk.ErrNoAuth)
	}
}

func TestTLS(t *testing.T) {
	s, server := ownSite(t, testserver.ZooKeeperOptions{TLS: true})
	l := s.as(login).open(longTTL, server.Certs.Params())
	check(t, lock(t, l, "k").Unlock(t.Context()))

	s.as("app:"+wrongPassword).refused(interlock.ErrDenied, server.Certs.Params())
	s.as(login).refused(interlock.ErrDenied, "tls=true")
	s.as(login).refused(interlock.ErrDenied, "tls_ca="+url.QueryEscape(server.Certs.CA))
	s.as(login).refused(interlock.ErrUnavailable)
}

func TestCloseLeavesTheUsersClientOpenAndClean(t *testing.T) {
	s := newSite(t)
	conn := s.dial(longTTL)
	l := s.borrow(conn)
	lock(t, l, "k")
	check(t, l.Close())
	if left := children(t, conn, "/"+s.namespace); len(left) != 1 {
		t.Errorf("%q are left", left)
	}
}

func TestWorkThatOutlastsCloseKeepsItsKeyUntilExpiry(t *testing.T) {
	openers := map[string]func(site) interlock.Locker{
		"our client": func(s site) interlock.Locker { return s.open(ttl) },
		"the user's": func(s site) interlock.Locker { return s.borrow(s.dial(ttl)) },
	}
	for name, open := range openers {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			l, next := open(s), s.open(longTTL)
			_ = interlock.Do(t.Context(), l, "k", func(context.Context, interlock.Lease) error { // it ends in ErrClosed
				wantErr(t, l.Close(), interlock.ErrUnavailable)
				closed := time.Now()
				lock(t, next, "k")
				if waited := time.Since(closed); waited < ttl/5 {
					t.Errorf("the key was free %v after Close", waited)
				}
				return nil
			})
		})
	}
}

func TestReview(t *testing.T) {
	s, _ := ownSite(t, testserver.ZooKeeperOptions{Config: []string{"tickTime=2000", "maxSessionTimeout=4000", "maxClientCnxns=10"}})
	session, err := openSession(driver.Network{Addrs: []string{s.addr}}, longTTL)
	check(t, err)
	d := newStore(session, s.namespace)
	defer d.Close(t.Context())
	findings, err := d.Review(t.Context())
	check(t, err)
	var got []string
	for _, f := range findings[:4] {
		got = append(got, f.Setting+"="+f.Value+" "+string(f.Verdict))
	}
	const want = "session timeout=4s risky, voting servers=1 risky, tickTime=2000 risky, maxClientCnxns=10 risky"
	if strings.Join(got, ", ") != want || findings[4].Verdict != driver.Fine {
		t.Errorf("found %+v", findings)
	}
	if made := children(t, d.conn, "/"); len(made) != 1 {
		t.Errorf("the review made nodes: %q", made)
	}
}
