package redisnode

import (
	"slices"
	"strings"
	"testing"
)

func TestNamesNeverChange(t *testing.T) {
	locks, bare, cluster := NewLayout("locks", false), NewLayout("", false), NewLayout("biz/locks", true)
	for got, want := range map[string]string{
		locks.Lock("orders"):                     "locks:orders",
		locks.Lock("a{b} é"):                     "locks:a%7Bb%7D%20%C3%A9",
		locks.floorOf("orders"):                  "locks:{}floor",
		locks.Register("daily job"):              "locks:{}register:daily%20job",
		strings.Join(locks.queue("orders"), " "): "locks:orders{locks:orders}entries locks:orders{locks:orders}line locks:orders{locks:orders}lives",
		bare.Lock("orders"):                      "orders",
		bare.floorOf("orders"):                   "{}floor",
		cluster.Floors()[0]:                      "biz/locks:{3560}floor",
		cluster.Floors()[Slots-1]:                "biz/locks:{39296}floor",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := slotOf("123456789"); got != 0x31C3 {
		t.Errorf("the check value of CRC-16/XMODEM is %#x, want 0x31c3", got)
	}
}

func FuzzNamesNeverMeet(f *testing.F) {
	for _, seed := range []string{"x", "{x}", "a{b}c", "{}", "}x", "{}floor", "{}register:x", "x{x}line", "%78", "\x00"} {
		f.Add("x", seed, true)
		f.Add(seed, "x", false)
	}
	f.Fuzz(func(t *testing.T, a, b string, cluster bool) {
		if a == "" || b == "" || a == b {
			return
		}
		l := NewLayout("", cluster)
		helpers := slices.Concat(l.queue(a), l.queue(b), []string{l.floorOf(a), l.Register(a), l.Register(b)})
		names := append([]string{l.Lock(a), l.Lock(b)}, helpers...)
		if distinct := slices.Compact(slices.Sorted(slices.Values(names))); len(distinct) != len(names) {
			t.Errorf("two of %q are the same", names)
		}
		if key, isLock := l.keyOf(l.Lock(a)); !isLock || key != a {
			t.Errorf("%q reads back as %q", a, key)
		}
		for _, name := range helpers {
			if _, isLock := l.keyOf(name); isLock {
				t.Errorf("%q passes for a lock", name)
			}
		}
		for _, name := range append(l.queue(a), l.floorOf(a)) {
			tag := name[strings.Index(name, "{")+1 : strings.Index(name, "}")]
			if cluster && slotOf(tag) != l.Slot(a) {
				t.Errorf("%q is not in the slot of %q", name, l.Lock(a))
			}
		}
	})
}
