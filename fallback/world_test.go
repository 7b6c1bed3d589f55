package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/fallback"
	"github.com/interlock-go/interlock/internal/bubble"
	"github.com/interlock-go/interlock/memory"
)

// ttl is that of every test in a bubble, where time is free.
const ttl = driver.DefaultTTL

// A world is some stores, and processes that reach them over faulty links.
type world struct {
	t      *testing.T
	stores []*memory.Store

	mu      sync.Mutex
	rand    *rand.Rand
	latency time.Duration         // the longest round trip
	faults  map[int]fault         // by store, for every process
	ahead   map[int]time.Duration // how far a store's tokens run ahead
	pending sync.WaitGroup        // late requests, and the ends of crashed processes
}

type fault uint8

const (
	healthy    fault = iota
	refusing         // calls fail at once
	blackhole        // requests vanish
	deaf             // requests take effect, and replies vanish
	late             // requests take effect after their caller has given up
	grantsNone       // requests for keys fail, and all else works
	warming          // requests for any lock fail, as on a Redis that has just started
	denying          // credentials are refused
	faultKinds = denying
)

// A process is one Locker, and its links.
type process struct {
	interlock.Locker
	world *world

	// Guarded by the world's mutex.
	faults  map[int]fault
	wakes   time.Time // until then, no request leaves and no reply arrives
	crashed bool
	events  []driver.Event
}

var processes sync.Map // the host in a sim:// URL -> *process

func init() {
	driver.Register("sim", func(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
		found, _ := processes.Load(u.Hosts[0])
		p := found.(*process)
		store, err := strconv.Atoi(u.Path[1:])
		return &link{
			Driver: p.world.stores[store].Driver(cfg), world: p.world, process: p, store: store,
			control: strings.HasSuffix(cfg.Namespace, ".fallback"),
		}, errors.Join(err, cfg.Params.Err())
	})
}

func newWorld(t *testing.T, stores int, seed uint64) *world {
	w := &world{
		t: t, rand: rand.New(rand.NewPCG(seed, 0)), latency: 2 * time.Millisecond,
		faults: map[int]fault{}, ahead: map[int]time.Duration{},
	}
	for range stores {
		w.stores = append(w.stores, &memory.Store{})
	}
	t.Cleanup(func() {
		time.Sleep(ttl) // calls that hang end at their deadlines
		w.pending.Wait()
	})
	return w
}

func (w *world) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) intN(n int) (i int) {
	w.change(func() { i = w.rand.IntN(n) })
	return i
}

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.intN(int(d/time.Microsecond))) * time.Microsecond
}

func (w *world) set(store int, f fault)   { w.change(func() { w.faults[store] = f }) }
func (p *process) set(store int, f fault) { p.world.change(func() { p.faults[store] = f }) }

// tryOpen starts a process. In url, @N stands for store N.
func (w *world) tryOpen(url string, opts ...interlock.Option) (p *process, err error) {
	p, host := &process{world: w, faults: map[int]fault{}}, driver.NewID()
	processes.Store(host, p)
	defer processes.Delete(host)
	observe := interlock.WithObserver(func(_ context.Context, e driver.Event) {
		if e.Kind == driver.EventSwitched || e.Kind == driver.EventBreaker {
			fallback.StatusOf(p.locker()) // an observer may ask
			w.change(func() { p.events = append(p.events, e) })
		}
	})
	locker, err := interlock.Open(context.Background(), strings.ReplaceAll(url, "@", "sim://"+host+"/"), append(opts, observe)...)
	w.change(func() { p.Locker = locker })
	return p, err
}

func (p *process) locker() (l interlock.Locker) {
	p.world.change(func() { l = p.Locker })
	return l
}

func (w *world) open(url string, opts ...interlock.Option) *process {
	w.t.Helper()
	p, err := w.tryOpen(url, opts...)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { p.Close() })
	return p
}

// url lists every store.
func (w *world) url() string {
	url := "fallback://"
	for i := range w.stores {
		url += fmt.Sprint(" @", i)
	}
	return url
}

// crash cuts p off for good, so that it leaves behind all that it had.
func (p *process) crash() {
	p.world.change(func() { p.crashed = true })
	p.world.pending.Go(func() { p.Close() })
}

func (p *process) status() fallback.Status {
	status, _ := fallback.StatusOf(p.Locker)
	return status
}

func (p *process) extended() interlock.Extended { return p.Locker.(interlock.Extended) }

// details returns the Detail of each event of one kind so far.
func (p *process) details(kind driver.EventKind) (details []string) {
	p.world.change(func() {
		for _, e := range p.events {
			if e.Kind == kind {
				details = append(details, e.Detail)
			}
		}
	})
	return details
}

func (p *process) lock(key string, opts ...interlock.LockOption) interlock.Lease {
	p.world.t.Helper()
	lease, err := p.Lock(context.Background(), key, append(opts, interlock.Wait(ttl))...)
	must(p.world.t, err)
	return lease
}

// token takes key and lets it go.
func (p *process) token(key string) int64 {
	p.world.t.Helper()
	lease := p.lock(key)
	must(p.world.t, lease.Unlock(context.Background()))
	return lease.Token()
}

// expect checks the outcome of a TryLock.
func (p *process) expect(key string, want error) {
	p.world.t.Helper()
	lease, err := p.TryLock(context.Background(), key)
	if !errors.Is(err, want) {
		p.world.t.Fatalf("TryLock(%s) = %v, want %v", key, err, want)
	}
	if err == nil {
		must(p.world.t, lease.Unlock(context.Background()))
	}
}

func (p *process) expectActive(want int) {
	p.world.t.Helper()
	if got := p.status().Active; got != want {
		p.world.t.Fatalf("store %d is active, want %d", got, want)
	}
}

// entries lists what a store holds in a namespace.
func (w *world) entries(store int, namespace string) []driver.Entry {
	entries, err := w.stores[store].Driver(&driver.Config{Namespace: namespace}).List(context.Background(), "")
	must(w.t, err)
	return entries
}

// inWorld runs test in a bubble.
func inWorld(t *testing.T, stores int, test func(*testing.T, *world)) {
	bubble.Test(t, func(t *testing.T) { test(t, newWorld(t, stores, 1)) })
}
