package mysql_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/leaserow/sqltest"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/mysql"
)

// gated returns a for-update site with a user of its own, by which to know its sessions.
func gated(t *testing.T, f *flavour) sqltest.Site {
	s := f.site(t).With("strategy=for-update")
	s.Exec("CREATE USER "+s.Namespace, "GRANT ALL ON "+testserver.SQLDatabase+".* TO "+s.Namespace)
	return s.As(s.Namespace, "")
}

func sessions(s sqltest.Site, where string) int {
	n, err := strconv.Atoi(s.Value("SELECT COUNT(*) FROM information_schema.processlist WHERE user = $ns AND " + where))
	s.OK(err)
	return n
}

func blocked(s sqltest.Site) int { return sessions(s, "info LIKE '%interlock_gates%FOR UPDATE%'") }

func TestWaitersBlockInTheServer(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s := gated(t, f)
		lease := s.Lock(s.Open(), "k")
		second, third := s.Queue(s.Open(), "k"), s.Queue(s.Open(), "k")
		s.Eventually("both waiters block", func() bool { return blocked(s) == 2 })
		s.OK(lease.Unlock(s.Context()))
		s.OK(second().Unlock(s.Context()))
		s.OK(third().Unlock(s.Context()))
		if left := s.Value("SELECT COUNT(*) FROM interlock_gates"); left != "0" {
			t.Errorf("%s gates were committed", left)
		}
	})
}

// Below the engine nothing polls, so only the gate can end the Wait.
func TestGateWakesItsWaiter(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s := gated(t, f)
		lease, d := s.Lock(s.Open(), "k"), s.Driver()
		s.OK(d.Ping(s.Context()))
		req := driver.Request{Ref: driver.Ref{Key: "k", ID: driver.NewID()}, Queue: true, Tokens: 1}
		s.Eventually("the waiter has no need to poll", func() bool {
			results, err := d.Acquire(s.Context(), []driver.Request{req})
			s.OK(err)
			quiet, cancel := context.WithTimeout(s.Context(), 300*time.Millisecond)
			defer cancel()
			d.Wait(quiet, req.Ref)
			return results[0].Retry == 0 && quiet.Err() != nil && blocked(s) == 1
		})
		s.OK(lease.Unlock(s.Context()))
		ctx := s.Context()
		d.Wait(ctx, req.Ref)
		s.OK(ctx.Err())
	})
}

func TestCancelledWaitsLeaveNoThreads(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s := gated(t, f)
		lease, l := s.Lock(s.Open(), "k"), s.Open()
		for range 50 {
			_, err := l.Lock(s.Context(), "k", interlock.Wait(20*time.Millisecond))
			if n := blocked(s); err == nil || n > 20 {
				t.Fatalf("Lock: %v, with %d threads blocked", err, n)
			}
		}
		s.Eventually("no thread is blocked", func() bool { return blocked(s) == 0 })
		s.OK(lease.Unlock(s.Context()))
		s.Lock(s.Open(), "k")
	})
}

func TestLeaseOutlivesItsSessions(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s := gated(t, f).With("ttl=2s")
		lease := s.Lock(s.Open(), "k")
		next := s.Queue(s.Open(), "k")
		s.Eventually("the waiter blocks", func() bool { return blocked(s) == 1 })
		for id := range strings.SplitSeq(s.Value("SELECT GROUP_CONCAT(id) FROM information_schema.processlist WHERE user = $ns"), ",") {
			_, _ = s.DB.ExecContext(s.Context(), "KILL "+id) // it may have ended by itself
		}
		time.Sleep(2 * time.Second)
		s.Eventually("the waiter blocks again", func() bool { return blocked(s) == 1 })
		if holders := strings.Count(s.Line("k"), strconv.FormatInt(lease.Token(), 10)+" 1 (w)"); holders != 1 {
			t.Errorf("the line is %q", s.Line("k"))
		}
		s.OK(lease.Unlock(s.Context()))
		next()
	})
}

func TestStrategiesExcludeEachOther(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s, opened := f.site(t), 0
		sqltest.Contend(s, func() interlock.Locker {
			opened++
			return s.With("strategy=" + []string{"optimistic", "for-update"}[opened%2]).Open()
		})
	})
}

func TestGatesAreBounded(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s := gated(t, f).With("ttl=2s")
		holder, waiter := s.Open(), s.With("max_gates=6").Open()
		var leases []interlock.Lease
		var waits []func() interlock.Lease
		for i := range 9 {
			leases = append(leases, s.Lock(holder, strconv.Itoa(i)))
			waits = append(waits, s.Queue(waiter, strconv.Itoa(i)))
		}
		s.Eventually("every gate is in use", func() bool { return blocked(s) >= 6 })
		time.Sleep(time.Second)
		if n := blocked(s); n > 6 {
			t.Errorf("%d waiters block", n)
		}
		for i, lease := range leases {
			s.OK(lease.Unlock(s.Context()))
			waits[i]()
		}
	})
}

func TestSmallPoolIsNotExhausted(t *testing.T) {
	each(t, func(t *testing.T, f *flavour) {
		s, db := f.site(t), f.pool(t, "wait_timeout=1")
		db.SetMaxOpenConns(4)
		open := func() interlock.Locker {
			return over(s, db, mysql.WithStrategy(mysql.ForUpdate), interlock.WithTTL(2*time.Second))
		}
		lease := s.Lock(open(), "k")
		var waits []func() interlock.Lease
		for range 8 {
			waits = append(waits, s.Queue(open(), "k"))
		}
		sqltest.Outlast(s, open(), s.Open())
		s.OK(db.PingContext(s.Context()))
		for _, wait := range waits {
			s.OK(lease.Unlock(s.Context()))
			lease = wait()
		}
		s.OK(lease.Unlock(s.Context()))
		s.Eventually("no connection is in use", func() bool { return db.Stats().InUse == 0 })

		s.DB = db
		for range 4 {
			if session := s.Value("SELECT CONCAT(@@autocommit + 0, @@wait_timeout)"); session != "11" {
				t.Errorf("a gate's session came back to the pool: %s", session)
			}
		}
	})
}
