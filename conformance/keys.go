package conformance

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
)

// In the patterns, @ stands for a fresh key.
var keyCases = []testCase{
	{name: "Keys/Nested", run: distinct("@", "@/b", "@/0", "@b", "@/", "@%2Fb", "@//b")},
	{name: "Keys/Paths", run: distinct("@", "/@", "../@", "./@", "@/.", "@/x/..", `@\b`)},
	{name: "Keys/CaseAndBlanks", run: distinct("@Job", "@job", "@job ", " @job", "@jöb", "@jo\u0308b", "@job\n")},
	{name: "Keys/Bytes", run: distinct("@", "@\x00", "@\x00x", "@\xff", "@\xfe", "@\ufffd", "@\U0001f512")},
	{name: "Keys/Braces", run: distinct("@", "{@}", "a{@}c", "{}@", "}@", "@{")},
	{name: "Keys/Syntax", run: distinct("@x", "@%", "@_", "@*", "@'; --", `@"]]$1?`)},
	{name: "Keys/HashCollision", run: distinct("@plumless", "@buckeroo")}, // under CRC-32
	{name: "Keys/Longest", run: longestKeys},
	{name: "Keys/Shortest", run: distinct("a", ".", "..", "/", "\x00", "{}"), needs: needsScratch},
	{name: "Keys/Invalid", run: invalidKeys},
}

func distinct(patterns ...string) func(*check) {
	return func(c *check) {
		keys, fresh := slices.Clone(patterns), c.key()
		for i := range keys {
			keys[i] = strings.ReplaceAll(keys[i], "@", fresh)
		}
		independent(c, keys)
	}
}

// independent holds keys all at once, taken in each order, and each from the
// other Locker the second time.
func independent(c *check, keys []string) {
	lockers := []interlock.Locker{c.a, c.b}
	for pass, order := range []func([]string) iter.Seq2[int, string]{slices.All[[]string], slices.Backward[[]string]} {
		leases := make([]interlock.Lease, len(keys))
		for i, key := range order(keys) {
			at := c.ask(lockers[(i+pass)%2], key)
			what := fmt.Sprintf("Lock of %.80q, with keys like it held,", key)
			c.ok(what, c.outcome(c.promptly(), what, at))
			if leases[i] = at.lease; at.lease.Key() != key {
				c.failf("the lease on %.80q has the key %.80q", key, at.lease.Key())
			}
		}
		c.together(len(keys), func(i int) {
			c.busy(lockers[(i+pass+1)%2], keys[i])
			c.unlock(leases[i])
		})
	}
}

func longestKeys(c *check) {
	var keys []string
	for _, filler := range []string{"k", "é", "\xff"} {
		stem := (c.key() + strings.Repeat(filler, driver.MaxKey))[:driver.MaxKey-1]
		keys = append(keys, stem+"1", stem+"2")
	}
	independent(c, keys)
}

func invalidKeys(c *check) {
	tooLong := (c.key() + strings.Repeat("k", driver.MaxKey))[:driver.MaxKey+1]
	fewRunes := c.key() + strings.Repeat("é", driver.MaxKey/2)
	for _, key := range []string{"", tooLong, fewRunes} {
		for _, lock := range []lockFunc{c.a.Lock, c.a.TryLock} {
			what := fmt.Sprintf("asking for a key of %d bytes", len(key))
			err := c.outcome(0, what, c.begin(c.ctx, lock, key))
			c.is(what, err, interlock.ErrInvalidKey)
			c.isNot(what, err, interlock.ErrBusy, interlock.ErrUnavailable)
		}
	}
}
