//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/rpc"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/interlock-go/interlock"
	_ "github.com/interlock-go/interlock/all"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/redis"
)

// A process with these variables is a worker.
const (
	urlVariable = "INTERLOCK_CHAOS_URL"
	bugVariable = "INTERLOCK_CHAOS_BUG"
)

// Busy keys are held briefly by many goroutines. Slow ones are held for about a
// TTL, so that faults land on leases that are in use.
var (
	busyKeys = []string{"chaos-busy-0", "chaos-busy-1", "chaos-busy-2"}
	slowKeys = []string{"chaos-slow-0", "chaos-slow-1", "chaos-slow-2", "chaos-slow-3"}
)

const goroutinesPerBusyKey = 8

// workIfAsked never returns in a worker process.
func workIfAsked() {
	url := os.Getenv(urlVariable)
	if url == "" {
		return
	}
	logging.Disable()
	if err := work(url, os.Getenv(bugVariable)); err != nil {
		log.Fatal("worker: ", err)
	}
	os.Exit(0)
}

// A pipe joins two one-way streams.
type pipe struct {
	io.Reader
	io.WriteCloser
}

type worker struct {
	locker  interlock.Locker
	referee *rpc.Client
	stalls  stallMeter
}

// work takes locks until the referee says to stop.
func work(url, bug string) (err error) {
	w := &worker{referee: rpc.NewClient(pipe{os.Stdin, os.Stdout})}
	if w.locker, err = w.open(url, bug); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var loops sync.WaitGroup
	loops.Go(func() { w.stalls.run(ctx) })
	loop := func(key string, hold, rest func() time.Duration) {
		loops.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(rest()) {
				if err := w.useOnce(ctx, key, hold()); err != nil && ctx.Err() == nil {
					log.Fatal("worker: ", err) // at once, or the run would see only a lack of progress
				}
			}
		})
	}
	upTo := func(d time.Duration) func() time.Duration { return func() time.Duration { return rand.N(d) } }
	for _, key := range busyKeys {
		for range goroutinesPerBusyKey {
			loop(key, upTo(time.Microsecond), upTo(40*time.Millisecond))
		}
	}
	for _, key := range slowKeys {
		loop(key, upTo(2*ttl), upTo(100*time.Millisecond))
	}
	err = w.referee.Call("Referee.AwaitEnd", true, nil)
	stop()
	loops.Wait()
	return errors.Join(err, w.locker.Close())
}

func (w *worker) open(url, bug string) (interlock.Locker, error) {
	ctx := context.Background()
	u, err := driver.ParseURL(url)
	switch {
	case err != nil:
		return nil, err
	case bug != "":
		return interlock.Connect(ctx, func(cfg *driver.Config) (driver.Driver, error) {
			d, err := driver.Open(u, cfg)
			return plantedBugs[bug](d), err
		}, interlock.WithLazyConnect())
	case !strings.HasSuffix(u.Scheme, "sentinel"):
		return interlock.Open(ctx, url, interlock.WithLazyConnect())
	}
	// Sentinels name the primary, so its proxy can only be found at dialling.
	client := goredis.NewFailoverClient(&goredis.FailoverOptions{
		MasterName: testserver.SentinelMaster, SentinelAddrs: u.Hosts,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if err := w.referee.Call("Referee.Route", addr, &addr); err != nil {
				return nil, err
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	})
	opts := []interlock.Option{interlock.WithLazyConnect()}
	for name, value := range u.Query {
		opts = append(opts, interlock.WithParam(name, value))
	}
	return redis.New(ctx, client, opts...)
}

// useOnce takes key, and does a read and, if exclusive, a write. It writes even
// after a loss, as a paused program would: the register has to refuse that.
func (w *worker) useOnce(ctx context.Context, key string, hold time.Duration) error {
	h := Hold{ID: strconv.Itoa(os.Getpid()) + "/" + driver.NewID()[16:], Key: key, Shared: rand.IntN(5) == 0}
	lease, err := w.locker.Lock(ctx, key, interlock.Wait(rand.N(3*ttl)-ttl/4), func(c *interlock.LockConfig) { c.Shared = h.Shared })
	if errors.Is(err, interlock.ErrBusy) || errors.Is(err, interlock.ErrUnavailable) {
		return nil
	} else if err != nil {
		return err
	}
	// Err latches, so a lease that is valid now was valid at every earlier reading of the clock.
	stillValid := func() bool {
		at := now()
		if lease.Err() != nil {
			return false
		}
		h.Until = at
		return true
	}
	if !stillValid() {
		return ignoreFaults(lease.Unlock(ctx))
	}
	h.Token, h.From, h.TTL, h.Store = lease.Token(), h.Until, lease.Guarantees().TTL, lease.Guarantees().Backend

	var read Reading
	if err := w.referee.Call("Referee.Read", h, &read); err != nil {
		return err
	}
	for end := time.Now().Add(hold); hold > time.Millisecond && time.Now().Before(end) && ctx.Err() == nil; {
		select {
		case <-lease.Context().Done():
			h.Told, h.Stalled, h.Cause = now(), w.stalls.recent(), lease.Err().Error()
			time.Sleep(h.TTL / 3) // long enough for a successor that comes too soon to show
			end = time.Now()
		case <-time.After(25 * time.Millisecond):
			stillValid()
			w.referee.Go("Referee.Extend", h, nil, nil) // in case this process is killed
		}
	}
	if !h.Shared && read.Accepted {
		if err := w.referee.Call("Referee.Write", Update{h, read.Value + 1}, nil); err != nil {
			return err
		}
	}
	h.Lost, h.Unlocked = !stillValid(), now()
	return errors.Join(ignoreFaults(lease.Unlock(ctx)), w.referee.Call("Referee.Finish", h, nil))
}

func ignoreFaults(err error) error {
	if errors.Is(err, interlock.ErrLost) || errors.Is(err, interlock.ErrUnavailable) {
		return nil
	}
	return err
}

// A stallMeter notices when this process has not been running, paused or
// starved. No library can tell it of a loss on time then.
type stallMeter struct{ lastTick, lastStall atomic.Int64 }

const stallLength = 40 * time.Millisecond

func (m *stallMeter) run(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(stallLength / 4) {
		if m.stalled() {
			m.lastStall.Store(int64(now()))
		}
		m.lastTick.Store(int64(now()))
	}
}

func (m *stallMeter) stalled() bool { return now()-time.Duration(m.lastTick.Load()) > stallLength }

func (m *stallMeter) recent() bool {
	return m.stalled() || now()-time.Duration(m.lastStall.Load()) < 3*stallLength
}
