package zookeeper

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

func dump(t *testing.T, conn *zk.Conn, root, path string) (lines []string) {
	for _, name := range slices.Sorted(slices.Values(children(t, conn, root+path))) {
		data, stat, err := conn.Get(root + path + "/" + name)
		check(t, err)
		lines = append(lines, fmt.Sprintf("%s/%s ephemeral=%t %q", path, name, stat.EphemeralOwner != 0, data))
		lines = append(lines, dump(t, conn, root, path+"/"+name)...)
	}
	return lines
}

func TestStoredLayout(t *testing.T) {
	s := newSite(t)
	d, conn, ctx := s.driver(), s.dial(longTTL), t.Context()
	_, err := d.Raise(ctx, driver.Floor, 5_000_000_000_000_000)
	check(t, err)
	_, err = d.Raise(ctx, "once/daily", 7)
	check(t, err)
	counter, err := d.readCounter()
	check(t, err)

	writer := driver.Request{Ref: driver.Ref{Key: "a/b", ID: "w1"}, Tokens: 20, Owner: "host:1", Note: "two\nlines"}
	reader := driver.Request{Ref: driver.Ref{Key: "a/b", ID: "r1"}, Tokens: 20, Shared: true, Queue: true, Owner: "host:2"}
	acquire(t, d, writer, driver.Granted)
	acquire(t, d, reader, driver.Queued)
	want := []string{
		`/@registers ephemeral=false ""`,
		`/@registers/once%2Fdaily ephemeral=false "7"`,
		`/@tokens ephemeral=false "\x00\x00"`,
		fmt.Sprintf(`/@tokens/5000000000000000_%d ephemeral=false ""`, counter.stat.Version),
		`/a%2Fb ephemeral=false ""`,
		`/a%2Fb/r1-s-lock-0000000001 ephemeral=true "0 \"host:2\"\n"`,
		`/a%2Fb/w1-x-lock-0000000000 ephemeral=true "5000000000000001 \"host:1\"\ntwo\nlines"`,
	}
	eventually(t, "the holder is labelled", func() bool {
		data, _, err := conn.Get(s.path("a%2Fb/w1-x-lock-0000000000"))
		return err == nil && parseLabel(data).token != 0
	})
	if got := dump(t, conn, "/"+s.namespace, ""); !slices.Equal(got, want) {
		t.Errorf("stored:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestQueueIsInOrderOfArrivalAcrossOverflow(t *testing.T) {
	want := []string{
		"z-x-lock-0000000007",
		"4f2a__lock__0000000008",
		"_c_0a-lock-2147483646",
		"b-s-lock-2147483647",
		"_c_0b-lock--2147483648",
		"a-x-lock--2147483647",
	}
	names := append(slices.Sorted(slices.Values(want)), "@tokens", "orders", "lock-", "lock--", "lock-12", "9999999999")
	var got []string
	for _, p := range parseQueue(names) {
		got = append(got, p.name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTokensRiseWhereTheVersionWraps(t *testing.T) {
	a := anchor{token: 1000, version: math.MaxInt32 - 1}
	if got := (reading{a, &zk.Stat{Version: math.MinInt32 + 1}}).top(); got != 1000+3*block {
		t.Errorf("three writes on, the top is %d", got)
	}
}

func FuzzLabel(f *testing.F) {
	f.Add(int64(1), "host:1", "")
	f.Add(int64(driver.MaxToken), "a \"b\"\n\xff", "\n\x00 1")
	f.Fuzz(func(t *testing.T, token int64, owner, note string) {
		want := label{token, owner, note}
		if got := parseLabel(want.encode()); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func FuzzParsePlace(f *testing.F) {
	f.Add("abc1-s-lock-0000000012")
	f.Add("_c_lock--2147483648")
	f.Fuzz(func(t *testing.T, name string) {
		if p, ok := parsePlace(name); ok && p.native && !strings.HasPrefix(name, entryPrefix(p.id, p.shared)) {
			t.Errorf("%q parsed as %+v", name, p)
		}
	})
}

func TestNestedNamespacesKeepApart(t *testing.T) {
	outer := newSite(t)
	inner := outer
	inner.namespace += "/locks"
	a, conn := outer.open(longTTL), outer.dial(longTTL)
	first := lock(t, a, "locks") // its node is to be the inner namespace
	b := inner.open(longTTL)
	const lookalike = "a-x-lock-0000000000"
	kept := lock(t, b, lookalike)
	check(t, first.Unlock(t.Context()))

	for _, key := range []string{"locks", "@tokens", "@registers"} {
		for _, wait := range []time.Duration{0, slack} {
			lease, err := a.Lock(t.Context(), key, interlock.Wait(wait))
			check(t, err)
			check(t, lease.Unlock(t.Context()))
		}
	}
	d := outer.driver()
	if entries, err := d.List(t.Context(), ""); err != nil || len(entries) != 0 {
		t.Errorf("the outer namespace lists %+v, %v", entries, err)
	}
	check(t, a.Close())
	check(t, d.Purge(t.Context()))
	if left := children(t, conn, "/"+outer.namespace); !slices.Equal(left, []string{"locks"}) {
		t.Errorf("Purge left %q", left)
	}
	_, err := inner.open(longTTL).TryLock(t.Context(), lookalike)
	wantErr(t, err, interlock.ErrBusy)
	check(t, kept.Unlock(t.Context()))
}

func TestAnotherProgramsDataIsLeftAlone(t *testing.T) {
	s := newSite(t)
	l, conn := s.open(longTTL), s.dial(longTTL)
	_, err := conn.Create(s.path("config"), []byte("precious"), zk.FlagPersistent, zk.WorldACL(zk.PermAll))
	check(t, err)
	for range 3 {
		check(t, lock(t, l, "config").Unlock(t.Context()))
	}
	check(t, l.Close())
	if data, _, err := conn.Get(s.path("config")); string(data) != "precious" {
		t.Errorf("the node holds %q, %v", data, err)
	}
}

func TestPurgeRemovesTheNamespace(t *testing.T) {
	s := newSite(t)
	d := s.driver()
	acquire(t, d, request("held"), driver.Granted)
	_, err := d.Raise(t.Context(), "mark", 1)
	check(t, err)
	check(t, d.Purge(t.Context()))
	if exists, _, err := s.dial(longTTL).Exists("/" + s.namespace); exists || err != nil {
		t.Errorf("the namespace exists: %t, %v", exists, err)
	}
	s.namespace = ""
	wantErr(t, s.driver().Purge(t.Context()), driver.ErrPurgeAll)
}
