package sqltest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/leaserow"
)

// Run tests the lease rows of a server, below the engine and at scale.
func Run(t *testing.T, newSite func(testing.TB) Site) {
	for name, test := range map[string]func(Site){
		"StoredFormat":                  storedFormat,
		"RoundTrips":                    roundTrips,
		"SilenceDropsIdleConnections":   silence,
		"RepeatedAcquireKeepsOneEntry":  repeatedAcquire,
		"AskingAgainLocksNoRow":         askingOnlyReads,
		"AskingAgainRenewsAnOldEntry":   askingRenews,
		"BatchAnswersEachKey":           mixedBatch,
		"WaitersPassARaisedFloor":       raisedFloor,
		"TokensRiseThroughPruning":      pruning,
		"DeadEntriesGo":                 deadEntries,
		"RenewalEvictsDeadReaders":      deadReaders,
		"RepeatedReleaseLocksNoRow":     repeatedRelease,
		"ManyLeasesTakeFewStatements":   manyLeases,
		"ManyReadersOfOneKey":           manyReaders,
		"FullLineIsRefused":             fullLine,
		"ForeignRowFailsAlone":          foreignRow,
		"LostDataIsRebuilt":             lostData,
		"RegistersRiseAtomically":       registers,
		"PurgeKeepsToItsNamespace":      purge,
		"ContentionLeaksNoServerErrors": func(s Site) { Contend(s, s.Open) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t))
		})
	}
}

// farFuture is a token that the clock will not reach, so only stored state can keep tokens above it.
const farFuture = 1 << 52

func storedFormat(s Site) {
	c, key := connect(s), "it's a/ключ\x00"
	holder := driver.Request{Ref: driver.Ref{Key: key, ID: "a1"}, Tokens: 2, MinToken: farFuture, Owner: "host:7", Note: `[(w) '\"$ttl`}
	c.acquire(driver.Granted, holder)
	c.acquire(driver.Queued, driver.Request{Ref: driver.Ref{Key: key, ID: "b2"}, Shared: true, Queue: true, Tokens: 1})

	line := s.Line("it%27s%20a%2F%D0%BA%D0%BB%D1%8E%D1%87%00")
	golden := regexp.MustCompile(`^\[a1 (\d{16}) (\d{16}) 4503599627370496 2 \(w\) \w* host:7 %5B%28w%29%20%27%5C%22%24ttl\]` +
		`\[b2 \d{16} \d{16} 4503599627370498 1 \(r\) \w*  \]$`)
	times := golden.FindStringSubmatch(line)
	if times == nil {
		s.T.Fatalf("the line is %q", line)
	}
	expires, _ := strconv.ParseInt(times[1], 10, 64)
	since, _ := strconv.ParseInt(times[2], 10, 64)
	if expires-since != time.Minute.Microseconds() || time.Since(time.UnixMicro(since)).Abs() > Promptly {
		s.T.Errorf("the entry arrived at %d and expires at %d", since, expires)
	}
	entries, err := c.List(s.Context(), "")
	s.OK(err)
	if len(entries) != 2 || entries[0].Ref != holder.Ref || entries[0].Note != holder.Note || entries[1].Held {
		s.T.Errorf("List = %+v", entries)
	}
}

func roundTrips(s Site) {
	via, proxy := s.Proxied()
	CheckRoundTrips(s, via.Open(), func() int { return proxy.Stats().RoundTrips })
}

// CheckRoundTrips checks that l locks and unlocks in two, on a new key or a used one.
func CheckRoundTrips(s Site, l interlock.Locker, count func() int) {
	for _, keyOf := range []func(int) string{strconv.Itoa, func(int) string { return "0" }} {
		// The least of several, since a pool may test or replace a connection.
		var trips []int
		for i := range 10 {
			before := count()
			s.OK(s.Lock(l, keyOf(i)).Unlock(s.Context()))
			trips = append(trips, count()-before)
		}
		if slices.Min(trips) != 2 {
			s.T.Errorf("round trips: %v; want 2", trips)
		}
	}
}

func silence(s Site) {
	via, proxy := s.Proxied()
	c := connect(via)
	proxy.SetLatency(20 * time.Millisecond)
	s.Eventually("the pool has several connections", func() bool {
		var callers errgroup.Group
		for range 4 {
			callers.Go(func() error {
				_, err := c.List(s.Context(), "k")
				return err
			})
		}
		s.OK(callers.Wait())
		return proxy.Stats().Open >= 4
	})
	trap := proxy.HoldRequest(faultproxy.Match{})
	ctx, cancel := context.WithTimeout(s.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := c.List(ctx, "k")
	s.Is(err, context.DeadlineExceeded)
	trap.Release()
	s.Eventually("none is left", func() bool { return proxy.Stats().Open == 0 })
	c.acquire(driver.Granted, request("k", false))
}

func repeatedAcquire(s Site) {
	c, req := connect(s), request("k", false)
	first := c.acquire(driver.Granted, req)
	// A second client stands for one that never saw the reply.
	for _, c := range []client{c, connect(s)} {
		if again := c.acquire(driver.Granted, req); again.Token != first.Token {
			s.T.Errorf("the token went from %d to %d", first.Token, again.Token)
		}
	}
	c.release(req)
	c.all(driver.Gone)(c.Release(s.Context(), refsOf(req)))
	c.all(driver.Gone)(c.Renew(s.Context(), refsOf(req)))
	c.acquire(driver.Granted, request("k", false))
}

func mixedBatch(s Site) {
	c := connect(s)
	var reqs []driver.Request
	var want []driver.Status
	for i, row := range []struct {
		line          string
		shared, queue bool
		want          driver.Status
	}{
		{"", false, false, driver.Granted},
		{"w", false, false, driver.Busy},
		{"w", true, false, driver.Busy},
		{"w", true, true, driver.Queued},
		{"r", false, false, driver.Busy},
		{"r", false, true, driver.Queued},
		{"rr", true, false, driver.Granted},
		{"rw", true, false, driver.Busy},
		{"rw", true, true, driver.Queued},
	} {
		for _, key := range []string{fmt.Sprint("lone", i), fmt.Sprint("batch", 9-i)} {
			for _, mode := range row.line {
				_, err := c.Acquire(s.Context(), []driver.Request{request(key, mode == 'r')})
				s.OK(err)
			}
			req := request(key, row.shared)
			if req.Queue = row.queue; strings.HasPrefix(key, "lone") {
				c.acquire(row.want, req)
			} else {
				reqs, want = append(reqs, req), append(want, row.want)
			}
		}
	}
	results, err := c.Acquire(s.Context(), reqs)
	s.OK(err)
	for i, r := range results {
		stored := strings.Contains(s.Line(reqs[i].Key), reqs[i].ID+" ")
		if r.Status != want[i] || stored == (r.Status == driver.Busy) {
			s.T.Errorf("request %d: %+v, stored: %v; want status %d", i, r, stored, want[i])
		}
	}
	results, err = c.Release(s.Context(), refsOf(reqs...))
	s.OK(err)
	for i, r := range results {
		if (r.Status == driver.Gone) != (want[i] == driver.Busy) {
			s.T.Errorf("release %d: %+v, after status %d", i, r, want[i])
		}
	}
}

func raisedFloor(s Site) {
	c := connect(s)
	line := []driver.Request{request("k", false), request("k", true), request("k", true), request("k", false)}
	held := c.acquire(driver.Granted, line[0])
	for _, req := range line[1:] {
		c.acquire(driver.Queued, req)
	}
	if floor := c.raise(driver.Floor, farFuture); floor < held.Token+2 {
		s.T.Errorf("the floor was %d, below token %d", floor, held.Token+2)
	}
	c.release(line[0])
	first, second := c.acquire(driver.Granted, line[1]), c.acquire(driver.Granted, line[2])
	c.release(line[1:3]...)
	last := c.acquire(driver.Granted, line[3])
	if min(first.Token, second.Token) <= farFuture || last.Token < max(first.Token, second.Token)+3 {
		s.T.Errorf("above floor %d, readers got %d and %d, then a writer %d", farFuture, first.Token, second.Token, last.Token)
	}
}

func pruning(s Site) {
	c := connect(s)
	req := request("k", false)
	req.MinToken = farFuture
	last := c.acquire(driver.Granted, req).Token
	for round := range 100 {
		c.release(req)
		if round%25 == 0 {
			c.awaitPruning()
		} else {
			c.all(driver.Gone)(c.Renew(s.Context(), nil)) // pruning races with the next grant
		}
		req = request("k", false)
		token := c.acquire(driver.Granted, req).Token
		if token < last+3 {
			s.T.Fatalf("token %d follows the three from %d", token, last)
		}
		last = token
	}
}

func deadEntries(s Site) {
	dead, c := connect(s.With("ttl=1s")), connect(s)
	holder := request("k", false)
	dead.acquire(driver.Granted, holder)
	dead.acquire(driver.Granted, request("abandoned", false))
	for range 40 {
		_, err := dead.Acquire(s.Context(), []driver.Request{request("k", false)})
		s.OK(err)
	}
	time.Sleep(time.Second)
	dead.all(driver.Gone)(dead.Renew(s.Context(), refsOf(holder)))
	try := request("k", false)
	try.Queue = false
	c.acquire(driver.Granted, try)
	c.release(try)
	c.awaitPruning()
}

func deadReaders(s Site) {
	dead, c, live := connect(s.With("ttl=1s")), connect(s), request("k", true)
	dead.acquire(driver.Granted, request("k", true))
	c.acquire(driver.Granted, live)
	s.Eventually("only the live reader is left", func() bool {
		c.all(driver.Granted)(c.Renew(s.Context(), refsOf(live)))
		return strings.Count(s.Line("k"), "[") == 1
	})
}

func repeatedRelease(s Site) {
	c, req := connect(s), request("k", true)
	c.acquire(driver.Granted, request("k", true))
	c.acquire(driver.Granted, req)
	c.release(req)
	defer s.Block("SELECT 1 FROM interlock_leases WHERE namespace = $ns AND name = 'k' FOR UPDATE")()
	c.all(driver.Gone)(c.Release(s.Context(), refsOf(req)))
}

func manyLeases(s Site) {
	via, proxy := s.Proxied()
	c := connect(via)
	reqs := make([]driver.Request, c.Info().MaxBatch)
	for i := range reqs {
		reqs[i] = request(strconv.Itoa(i), false)
	}
	before := proxy.Stats().RoundTrips
	c.all(driver.Granted)(c.Acquire(s.Context(), reqs))
	line := s.Line("7")
	c.all(driver.Granted)(c.Renew(s.Context(), refsOf(reqs...)))
	if renewed := s.Line("7"); renewed <= line {
		s.T.Errorf("renewal made %q of %q", renewed, line)
	}
	c.release(reqs...)
	// The margin is for pruning and gates, and the connections that they open.
	if trips := proxy.Stats().RoundTrips - before; trips > len(reqs)/20 {
		s.T.Errorf("%d leases took %d round trips", len(reqs), trips)
	}
	c.awaitPruning()
}

func manyReaders(s Site) {
	c := connect(s)
	var readers []driver.Request
	for i := range 110 {
		readers = append(readers, request([]string{"k", "k", "k", "j", "k", strconv.Itoa(i)}[i%6], true))
		c.acquire(driver.Granted, readers[i])
	}
	writer := request("k", false)
	c.acquire(driver.Queued, writer)
	before := strings.Split(s.Line("k"), "]")
	c.all(driver.Granted)(c.Renew(s.Context(), refsOf(readers...)))
	after := strings.Split(s.Line("k"), "]")
	for i := range before {
		if renewed, reader := after[i] > before[i], i < len(before)-2; renewed != reader {
			s.T.Errorf("renewal made %q of %q", after[i], before[i])
		}
	}
	c.all(driver.Queued)(c.Renew(s.Context(), refsOf(writer)))
	c.release(readers...)
	c.acquire(driver.Granted, writer)
}

func fullLine(s Site) {
	c, holder := connect(s), request("k", true)
	c.acquire(driver.Granted, holder)
	s.Exec(fmt.Sprintf("UPDATE interlock_leases SET line = CONCAT(line, '[x 9000000000000000 1 1 1 (r)   ', REPEAT('n', %d), ']') WHERE namespace = $ns",
		leaserow.MaxLine))
	if r := c.acquire(driver.Refused, request("k", true)); !strings.Contains(r.Err.Error(), "fewer Lockers") {
		s.T.Errorf("the error is %v", r.Err)
	}
	c.all(driver.Granted)(c.Renew(s.Context(), refsOf(holder)))
}

func foreignRow(s Site) {
	c := connect(s)
	s.Exec("INSERT INTO interlock_leases VALUES ($ns, 'odd', 1, 1, 9000000000000000, '[it''s not ours]')")
	results, err := c.Acquire(s.Context(), []driver.Request{request("odd", false), request("sound", false)})
	s.OK(err)
	if !driver.IsPermanent(results[0].Err) || results[1].Status != driver.Granted {
		s.T.Errorf("Acquire = %+v", results)
	}
}

func lostData(s Site) {
	c, holder, try := connect(s), request("k", false), request("k", false)
	first := c.acquire(driver.Granted, holder)
	s.Exec("DELETE FROM interlock_leases WHERE namespace = $ns", "DELETE FROM interlock_registers WHERE namespace = $ns")
	c.all(driver.Gone)(c.Renew(s.Context(), refsOf(holder)))
	try.Queue = false
	if next := c.acquire(driver.Granted, try); next.Token < first.Token+3 {
		s.T.Errorf("token %d follows %d", next.Token, first.Token)
	}
}

func registers(s Site) {
	c, name := connect(s), strings.Repeat("'", driver.MaxKey)
	if old := c.raise(name, 0); old != 0 || s.Value("SELECT COUNT(*) FROM interlock_registers WHERE namespace = $ns AND name <> ''") != "0" {
		s.T.Errorf("a new register read as %d, or was stored", old)
	}
	for n := range int64(5) {
		olds, errs := make([]int64, 8), make([]error, 8)
		var racers sync.WaitGroup
		for i := range olds {
			racers.Go(func() { olds[i], errs[i] = c.Raise(s.Context(), name, n+1) })
		}
		racers.Wait()
		s.OK(errors.Join(errs...))
		if slices.Sort(olds); olds[0] != n || olds[1] != n+1 || olds[7] != n+1 {
			s.T.Errorf("raising from %d found %v; want one winner", n, olds)
		}
	}
	if old, again := c.raise(name, 1), c.raise(name, 0); old != 5 || again != 5 {
		s.T.Errorf("a lower raise found %d and left %d; want 5", old, again)
	}
}

func purge(s Site) {
	c, neighbour := connect(s), connect(s.With("namespace="+s.Namespace+"/inner"))
	kept := request("k", false)
	neighbour.acquire(driver.Granted, kept)
	c.acquire(driver.Granted, request("k", false))
	c.raise("mark", 1)
	s.OK(c.Driver.(driver.Purger).Purge(s.Context()))
	for _, table := range []string{"interlock_leases", "interlock_registers"} {
		if left := s.Value("SELECT COUNT(*) FROM " + table + " WHERE namespace = $ns"); left != "0" {
			s.T.Errorf("%s keeps %s rows", table, left)
		}
	}
	neighbour.all(driver.Granted)(neighbour.Renew(s.Context(), refsOf(kept)))
	if err := connect(s.With("namespace=")).Driver.(driver.Purger).Purge(s.Context()); !errors.Is(err, driver.ErrPurgeAll) {
		s.T.Errorf("purging the empty namespace: %v", err)
	}
}
