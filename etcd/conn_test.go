package etcd

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
)

const (
	user          = "app"
	password      = "open-sesame"
	wrongPassword = "open-barley"
	cheapLogins   = "--bcrypt-cost=4"
)

// requireLogin turns authentication on, with a user who may use prefix and nothing else.
func requireLogin(t *testing.T, client *clientv3.Client, prefix string) {
	t.Helper()
	ctx := within(t, promptly)
	check := func(_ any, err error) { t.Helper(); must(t, err) }
	for _, name := range []string{"root", user} {
		check(client.RoleAdd(ctx, name))
		check(client.UserAdd(ctx, name, password))
		check(client.UserGrantRole(ctx, name, name))
	}
	check(client.RoleGrantPermission(ctx, user, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
	check(client.AuthEnable(ctx))
}

func TestLogin(t *testing.T) {
	t.Parallel()
	server := ownServer(t, testserver.EtcdOptions{Flags: append(quickElections, cheapLogins, "--auth-token-ttl=1")})
	requireLogin(t, siteAt(t, server.Addr).client(), "/interlock/")
	file := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(file, []byte(password+"\n"), 0o600))

	for name, text := range map[string]string{
		"no login":        server.URL(),
		"wrong password":  fmt.Sprintf("etcd://%s:%s@%s", user, wrongPassword, server.Addr),
		"other namespace": fmt.Sprintf("etcd://%s:%s@%s?namespace=other", user, password, server.Addr),
	} {
		_, err := interlock.Open(within(t, promptly), text)
		if !errors.Is(err, interlock.ErrDenied) || strings.Contains(err.Error(), "open-") {
			t.Errorf("%s: got %v", name, err)
		}
	}

	// Logins expire between heartbeats here, on the streams too.
	text := fmt.Sprintf("etcd://%s@%s?ttl=15s&password_file=%s", user, server.Addr, url.QueryEscape(file))
	a, b := open(t, text), open(t, text)
	held := lock(t, a, "k")
	next := lockLater(t, b, "k")
	time.Sleep(a.Guarantees().TTL * 4 / 5)
	must(t, held.Unlock(t.Context()))
	must(t, (<-next).err)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certs, err := testserver.WriteCerts(t.TempDir())
	must(t, err)
	strangers, err := testserver.WriteCerts(t.TempDir())
	must(t, err)
	server := ownServer(t, testserver.EtcdOptions{Certs: &certs, Flags: quickElections})
	lock(t, open(t, server.URL()+"?"+certs.Params()), "k")

	_, err = interlock.Open(within(t, promptly), server.URL()+"?"+strangers.Params())
	wantError(t, err, interlock.ErrDenied)
	for _, params := range []string{"", "tls_ca=" + url.QueryEscape(certs.CA)} {
		if _, err = interlock.Open(within(t, promptly), server.URL()+"?"+params); err == nil || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with %q: got %v", params, err)
		}
	}
}

func TestBadConfiguration(t *testing.T) {
	t.Parallel()
	addr := sharedServer(t).Addr
	for text, fix := range map[string]string{
		"etcd://":                         "no host",
		"etcd://" + addr + "/locks":       "namespace=",
		"etcd://app@" + addr:              "password_file",
		"etcd://" + addr + "?lease=1":     "unknown parameter",
		"etcd://" + addr + "?outdated=ok": "refuse or allow",
	} {
		if _, err := interlock.Open(t.Context(), text); !errors.Is(err, driver.ErrConfig) || !strings.Contains(err.Error(), fix) {
			t.Errorf("%s: got %v", text, err)
		}
	}
	_, err := New(t.Context(), nil)
	wantError(t, err, driver.ErrConfig)
}

func TestOpenWhileDown(t *testing.T) {
	t.Parallel()
	s, proxy := newSite(t).proxied()
	proxy.Refuse()
	text := strings.Replace(s.url(), "//", "//"+user+":"+password+"@", 1)
	_, err := interlock.Open(within(t, promptly), text)
	if !errors.Is(err, interlock.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	lazy := open(t, text+"&connect=lazy")
	proxy.Heal()
	lock(t, lazy, "k")
}

func TestTTLIsWhatTheServerGranted(t *testing.T) {
	t.Parallel()
	for asked, want := range map[time.Duration]time.Duration{200 * time.Millisecond: 2 * time.Second, 2500 * time.Millisecond: 3 * time.Second} {
		if got := newSite(t).withTTL(asked).locker().Guarantees().TTL; got != want {
			t.Errorf("asked for %v, got %v, want %v", asked, got, want)
		}
	}
}

func TestNewLeavesTheClientOpenAndNoLease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	client := s.client()
	l, err := New(t.Context(), client, interlock.WithNamespace(s.namespace), interlock.WithTTL(longTTL))
	must(t, err)
	lock(t, l, "k")
	wantBusy(t, s.locker(), "k")
	lease := clientv3.LeaseID(s.stored(client, "k/")[0].Lease)
	must(t, l.Close())
	left, err := client.TimeToLive(t.Context(), lease)
	must(t, err)
	if left.TTL > 0 {
		t.Errorf("the lease has %d s left", left.TTL)
	}
}

func TestOutdatedServerIsRefused(t *testing.T) {
	t.Parallel()
	for version, want := range map[string]bool{
		"3.3.27": true, "3.4.30": true, "3.4.31": false, "3.5.12": true, "3.5.13": false, "3.6.0-rc.1": false, "4.0.0": false, "": false,
	} {
		if isOutdated(version) != want {
			t.Errorf("isOutdated(%q) = %v", version, !want)
		}
	}
	s := newSite(t)
	client := s.client(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		err := invoke(ctx, method, req, reply, cc, opts...)
		if status, ok := reply.(*pb.StatusResponse); ok {
			status.Version = "3.4.23"
		}
		return err
	}))
	_, err := New(t.Context(), client)
	wantError(t, err, interlock.ErrUnsupported)
	l, err := New(t.Context(), client, AllowOutdated())
	must(t, err)
	must(t, l.Close())
}
