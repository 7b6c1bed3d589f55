package etcd

import (
	"strings"
	"testing"
	"time"
)

func TestStoredFormatIsPinned(t *testing.T) {
	l := newLayout("biz/locks")
	value := record{id: "abc1", owner: "web-1:42", note: "a&b c", since: time.UnixMicro(1_800_000_000_000_000), token: 7}
	for _, c := range []struct{ got, want string }{
		{entryPath(l.queue("orders"), false, 0x694d, 0), "/biz/locks/orders/w-694d-0"},
		{entryPath(l.queue("a/b %"), true, 0x694d, 12), "/biz/locks/a%2Fb%20%25/r-694d-12"},
		{newLayout("").queue("orders"), "/orders/"},
		{l.floor(), "/biz/locks/%floor"},
		{l.register("once/x"), "/biz/locks/%register/once%2Fx"},
		{l.fence(0x694d), "/biz/locks/%session/694d"},
		{value.encode(), "token=0000000000000007&id=abc1&owner=web-1%3A42&note=a%26b+c&since=1800000000000000"},
		{encodeNumber(42), "0000000000000042"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
	if got := (reading{base: 1000, blocks: 2, revision: 30}).mark(); got != 1542 {
		t.Errorf("the mark is %d, want 1542", got)
	}
}

func FuzzLayout(f *testing.F) {
	for _, key := range []string{"locks", "a/b", "%floor", "%register", "%session", "..", "\x00\xff;&="} {
		f.Add(key, key == "locks")
	}
	outer, inner := newLayout("biz"), newLayout("biz/locks")
	f.Fuzz(func(t *testing.T, text string, shared bool) {
		if text == "" {
			return
		}
		path := entryPath(outer.queue(text), shared, 1, 0)
		if key, isShared, ok := outer.parseEntry(path); !ok || key != text || isShared != shared {
			t.Errorf("%q reads as %q, %v, %v", path, key, isShared, ok)
		}
		for _, other := range []string{
			outer.floor(), outer.register(text), outer.fence(1),
			inner.floor(), inner.register(text), inner.fence(1), entryPath(inner.queue(text), shared, 1, 0),
		} {
			if key, _, ok := outer.parseEntry(other); ok {
				t.Errorf("%q reads as an entry of %q", other, key)
			}
			if text != "locks" && strings.HasPrefix(other, outer.queue(text)) {
				t.Errorf("%q is in the queue of %q", other, text)
			}
		}
		want := record{id: "id", owner: text, note: text, since: time.UnixMicro(1), token: 2}
		if got, ok := decodeRecord([]byte(want.encode())); !ok || got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
