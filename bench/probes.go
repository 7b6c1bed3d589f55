package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/interlock-go/interlock/internal/testserver"
	"github.com/interlock-go/interlock/internal/workload"
)

// A probe measures one thing that the comparison with peers leaves out.
type probe struct {
	name  string
	about string
	on    *regexp.Regexp // the stores that it runs on
	run   func(context.Context, bed) (string, error)
}

// A reading is a probe's result on one store.
type reading struct{ Store, Probe, Text string }

func (r reading) id() string { return r.Store + "/probe/" + r.Probe }

// A bed is a store whose servers are running.
type bed struct {
	store
	timing
	addrs []string
}

var (
	on       = func(names string) *regexp.Regexp { return regexp.MustCompile("^(" + names + ")$") }
	backends = on("redis|redlock|zookeeper|etcd|mysql-.*|postgres|file|memory")
)

var probes = []probe{
	{"rates", "The usual workloads on the set-ups that have no peer.", on("file|memory|redis-cluster|redlock-one-stalled"), probeRates},
	{"wrappers", "Spread through a wrapper over two Redis servers, against the first alone. The target for fallback is 0.85x.", on("two-redis"), probeWrappers},
	{"background", "Solo again, with `context.Background()` for every contender. Interlock then sends from the caller's own goroutine.", on("redis|postgres"), probeBackground},
	{"variants", "Hot with shared locks and with strict order, and spread with 512-byte keys.", backends, probeVariants},
	{"try", "TryLock on a key that another client holds, from one goroutine.", backends, probeTry},
	{"open", "From calling Open until 300 goroutines have each had one key.", backends, probeOpen},
	{"held", "Leases held in one Locker for 1.5 x TTL (ttl=4s), then Close. The target is 1 KB and no goroutine each.", backends, probeHeld},
	{"churn", "Keys used once: a million on Redis, 100,000 elsewhere. The target is flat memory, nothing left, and 0.7x spread's rate.", backends, probeChurn},
	{"growth", "One key with no hold, at the usual size and at far more waiters or Lockers. A hand-over should cost the same.", backends, probeGrowth},
	{"crowd", "p99 wait of goroutines over 4 clients, one key, no hold. The target is 14 ms at 200.", on("zookeeper-ensemble"), probeCrowd},
	{"shards", "4 clients x 50 goroutines with a 1 ms hold, on one lock and on 256.", on("zookeeper"), probeShards},
	{"command", "`interlock run KEY -- true`, from start to exit. The targets are `etcdctl lock`'s time, and 20 ms on a file.", on("file|redis|zookeeper|etcd|postgres|mysql-optimistic"), probeCommand},
}

// sideStores have no peers, and only probes run on them.
var sideStores = []store{
	{name: "memory", start: startFolder, url: func([]string) string { return "memory://bench?" }},
	{name: "file", start: startFolder, url: func(dir []string) string { return "file://" + dir[0] + "?" }},
	{name: "redis-cluster", start: startRedisCluster, url: hostsURL("redis+cluster")},
	{name: "redlock-one-stalled", start: startStalledRedlock, url: hostsURL("redlock")},
	{name: "two-redis", start: startRedis(2), url: func(addrs []string) string { return hostsURL("redis")(addrs[:1]) }},
	{name: "zookeeper-ensemble", start: startEnsemble, url: hostsURL("zookeeper")},
}

type folder string

func (f folder) Close() error { return os.RemoveAll(string(f)) }

func startFolder() ([]string, io.Closer, error) {
	dir, err := os.MkdirTemp("", "interlock-bench-")
	return []string{dir}, folder(dir), err
}

func startRedisCluster() ([]string, io.Closer, error) {
	cluster, err := testserver.StartRedisCluster(3)
	return cluster.Addrs(), cluster, err
}

func startStalledRedlock() ([]string, io.Closer, error) {
	group, err := testserver.StartRedlock(5)
	if err != nil {
		return nil, nil, err
	}
	return group.Addrs(), group, group.RedisGroup[0].Pause()
}

func startEnsemble() ([]string, io.Closer, error) {
	ensemble, err := testserver.StartZooKeeperEnsemble(testserver.ZooKeeperOptions{Production: true})
	if err != nil {
		return nil, nil, err
	}
	return ensemble.Addrs(), ensemble, nil
}

// warmServer lets a JVM compile itself, and a new Redis get past its restart wait.
func (b bed) warmServer(ctx context.Context) error {
	warm := b
	if warm.rounds = 1; strings.HasPrefix(b.name, "zookeeper") {
		warm.round *= 20
	}
	for _, shape := range []workload.Shape{workload.Spread, workload.Hot} {
		if _, err := warm.once(ctx, shape, ""); err != nil {
			return err
		}
	}
	return nil
}

// once measures Interlock alone.
func (b bed) once(ctx context.Context, shape workload.Shape, params string) (row, error) {
	rows, err := timing{min(b.rounds, 3), b.round}.compare(ctx, b.addrs, shape, 0, b.interlock(params))
	if err != nil {
		return row{}, err
	}
	return rows[0], nil
}

// A trial is a shape, and the URL parameters to run it with.
type trial struct {
	workload.Shape
	params string
}

func variant(name string, shape workload.Shape, change func(*workload.Shape)) trial {
	shape.Name = name
	change(&shape)
	return trial{Shape: shape}
}

func (b bed) describe(ctx context.Context, text func(row) string, trials ...trial) (string, error) {
	parts := make([]string, len(trials))
	for i, t := range trials {
		r, err := b.once(ctx, t.Shape, t.params)
		if err != nil {
			return "", err
		}
		parts[i] = t.Name + " " + text(r)
	}
	return strings.Join(parts, "; "), nil
}

func rate(r row) string { return figure(r.Rate) + "/s" }

func probeRates(ctx context.Context, b bed) (string, error) {
	var trials []trial
	for _, shape := range shapes {
		trials = append(trials, trial{Shape: shape})
	}
	return b.describe(ctx, rate, trials...)
}

func probeBackground(ctx context.Context, b bed) (string, error) {
	shape := workload.Solo
	shape.Background = true
	rows, err := b.compare(ctx, b.addrs, shape, 0, b.contenders(shape)...)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, %s the best peer", rate(rows[0]), times(match{Rows: rows}.ratio())), nil
}

func probeVariants(ctx context.Context, b bed) (string, error) {
	trials := []trial{
		variant("shared", workload.Hot, func(s *workload.Shape) { s.Shared = true }),
		variant("512-byte keys", workload.Spread, func(s *workload.Shape) { s.KeyLength = 512 }),
	}
	if on("redis|zookeeper|etcd|memory").MatchString(b.name) {
		strict := trial{workload.Hot, "order=strict"}
		strict.Name = "strict"
		trials = append(trials, strict)
	}
	return b.describe(ctx, rate, trials...)
}

func probeGrowth(ctx context.Context, b bed) (string, error) {
	sized := func(name string, clients, goroutines int) trial {
		return trial{Shape: workload.Shape{Name: name, Clients: clients, Goroutines: goroutines, Keys: 1}}
	}
	b.rounds, b.round = 1, 8*b.round // so that 200 Lockers get past connecting, and round the line
	return b.describe(ctx, rate,
		sized("1,000 waiters", 4, 250), sized("10,000 waiters", 4, 2500), sized("20 Lockers", 20, 1), sized("200 Lockers", 200, 1))
}

func probeCrowd(ctx context.Context, b bed) (string, error) {
	b.round = max(b.round, time.Second) // a shorter one has too few hand-overs for a p99
	var trials []trial
	for _, n := range []int{100, 200, 500, 1000} {
		trials = append(trials, variant(figure(float64(n))+":", workload.Hot, func(s *workload.Shape) { s.Goroutines = n / s.Clients }))
	}
	return b.describe(ctx, func(r row) string { return fmt.Sprintf("%s at %s", span(r.P99), rate(r)) }, trials...)
}

func probeShards(ctx context.Context, b bed) (string, error) {
	return b.describe(ctx, rate,
		variant("one lock", workload.HotHold, func(*workload.Shape) {}),
		variant("256 shards", workload.HotHold, func(s *workload.Shape) { s.Keys = 256 }))
}

func probeWrappers(ctx context.Context, b bed) (string, error) {
	wrapper := func(scheme string) contender {
		return inProcess(scheme, ours, openInterlock(func(addrs []string) string {
			return fmt.Sprintf("%s %s&namespace=%s %s&namespace=%[3]s", scheme, b.url(addrs[:1]), scheme[:4]+fmt.Sprint(len(scheme)), b.url(addrs[1:]))
		}))
	}
	rows, err := b.compare(ctx, b.addrs, workload.Spread, 0,
		b.interlock(""), wrapper("fallback://"), wrapper("fallback://?overlap=allow"), wrapper("both://"))
	if err != nil {
		return "", err
	}
	parts := []string{"alone " + rate(rows[0])}
	for _, r := range rows[1:] {
		parts = append(parts, fmt.Sprintf("`%s` %s", r.Name, times(r.Rate/rows[0].Rate)))
	}
	return strings.Join(parts, "; "), nil
}
