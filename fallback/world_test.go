package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/fallback"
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
	denying          // credentials are refused
	faultKinds = denying
)

// A process is one Locker, and its links.
type process struct {
	interlock.Locker
	world *world

	// Guarded by the world's mutex.
	faults   map[int]fault
	wakes    time.Time // until then, no request leaves and no reply arrives
	crashed  bool
	events   []driver.Event
	requests int // for keys
}

var processes sync.Map // the host in a sim:// URL -> *process

func init() {
	driver.Register("sim", func(u *driver.URL, cfg *driver.Config) (driver.Driver, error) {
		found, _ := processes.Load(u.Hosts[0])
		p := found.(*process)
		store, err := strconv.Atoi(u.Path[1:])
		cfg.Params.String("alias", "")
		return &link{
			Driver: p.world.stores[store].Driver(cfg), process: p, store: store,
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
	t.Cleanup(w.pending.Wait)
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
	w.t.Cleanup(func() {
		p.Close()
		time.Sleep(ttl) // calls that hang end at their deadlines
	})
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
	p.world.pending.Go(func() {
		p.Close()
		time.Sleep(ttl)
	})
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

// A link is one connection from a process to a store.
type link struct {
	driver.Driver
	*process
	store   int
	control bool
}

var errRefused = errors.New("connection refused")

func (l *link) Info() driver.Info {
	info := l.Driver.Info()
	info.Backend, info.Fleet = "sim", true
	return info
}

func (l *link) Close(ctx context.Context) error { return l.Driver.Close(ctx) }

func (l *link) fault() (f fault) {
	var wakes time.Time
	l.world.change(func() { wakes = l.wakes })
	time.Sleep(time.Until(wakes))
	l.world.change(func() {
		if f = max(l.world.faults[l.store], l.faults[l.store]); l.crashed {
			f = refusing
		}
	})
	return f
}

// trip makes call across the link.
func trip[T any](ctx context.Context, l *link, call func() (T, error)) (none T, _ error) {
	switch l.fault() {
	case refusing:
		return none, errRefused
	case denying:
		return none, driver.ErrDenied
	case blackhole:
	case deaf:
		_, _ = call()
	case late:
		delay := ttl/5 + l.world.upTo(ttl)
		l.world.pending.Go(func() {
			time.Sleep(delay)
			_, _ = call()
		})
	default:
		// One sleep, on the way out or on the way back, costs half as much as two.
		delay := l.world.upTo(l.world.latency)
		if delay%(2*time.Microsecond) == 0 {
			time.Sleep(delay)
			delay = 0
		}
		answer, err := call()
		time.Sleep(delay)
		l.fault()
		return answer, err
	}
	<-ctx.Done()
	return none, ctx.Err()
}

func (l *link) Ping(ctx context.Context) error {
	_, err := trip(ctx, l, func() (bool, error) { return true, l.Driver.Ping(ctx) })
	return err
}

func (l *link) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	if !l.control && l.fault() == grantsNone {
		return nil, errRefused
	}
	reqs = slices.Clone(reqs)
	l.world.change(func() {
		if !l.control {
			l.requests += len(reqs)
		}
		for i := range reqs {
			reqs[i].MinToken = max(reqs[i].MinToken, time.Now().Add(l.world.ahead[l.store]).UnixMicro())
		}
	})
	return trip(ctx, l, func() ([]driver.Result, error) { return l.Driver.Acquire(ctx, reqs) })
}

func (l *link) Wait(ctx context.Context, ref driver.Ref) driver.Result {
	pushed := l.Driver.Wait(ctx, ref)
	if l.fault() != healthy {
		<-ctx.Done()
		return driver.Result{}
	}
	return pushed
}

func (l *link) Renew(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	return trip(ctx, l, func() ([]driver.Result, error) { return l.Driver.Renew(ctx, refs) })
}

func (l *link) Release(ctx context.Context, refs []driver.Ref) ([]driver.Result, error) {
	return trip(ctx, l, func() ([]driver.Result, error) { return l.Driver.Release(ctx, refs) })
}

func (l *link) List(ctx context.Context, key string) ([]driver.Entry, error) {
	return trip(ctx, l, func() ([]driver.Entry, error) { return l.Driver.List(ctx, key) })
}

func (l *link) Raise(ctx context.Context, name string, n int64) (int64, error) {
	return trip(ctx, l, func() (int64, error) { return l.Driver.Raise(ctx, name, n) })
}

func (l *link) Label(ctx context.Context, labels []driver.Label) error {
	_, err := trip(ctx, l, func() (bool, error) { return true, l.Driver.(driver.Labeler).Label(ctx, labels) })
	return err
}
