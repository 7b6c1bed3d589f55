//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/interlock-go/interlock/internal/faultproxy"
	"github.com/interlock-go/interlock/internal/testserver"
)

// A fault starts when it is called, and returns what ends it.
type fault[T any] struct {
	name   string
	inject func(T) (heal func() error)
}

func healed() error { return nil }

// A target is a worker, and some or all of its network.
type target struct {
	*process
	network faultproxy.Controls
}

func stall(d faultproxy.Direction, thenReset bool) func(target) func() error {
	return func(t target) func() error {
		t.network.Stall(d)
		return func() error {
			if thenReset {
				t.network.Reset()
			}
			t.network.Heal()
			return nil
		}
	}
}

func untrap(trap *faultproxy.Trap) func() error {
	return func() error { trap.Release(); return nil }
}

var partition = fault[target]{"partition", stall(faultproxy.Both, true)}

var workerFaults = []fault[target]{
	partition,
	{"late requests", stall(faultproxy.Requests, false)},
	{"late replies", stall(faultproxy.Replies, false)},
	{"lost replies", stall(faultproxy.Replies, true)},
	{"worker killed", func(t target) func() error { t.kill(); return t.start }},
	{"worker paused", func(t target) func() error {
		err := t.cmd.Process.Signal(syscall.SIGSTOP)
		return func() error { return errors.Join(err, t.cmd.Process.Signal(syscall.SIGCONT)) }
	}},
	{"refused", func(t target) func() error {
		t.network.Refuse()
		return func() error { t.network.Heal(); return nil }
	}},
	{"delay", func(t target) func() error {
		t.network.SetLatency(ttl / 8)
		return func() error { t.network.SetLatency(0); return nil }
	}},
	{"reset", func(t target) func() error { t.network.Reset(); return healed }},
	{"one reply dropped", func(t target) func() error { return untrap(t.network.DropReply(faultproxy.Match{})) }},
	{"one request held", func(t target) func() error { return untrap(t.network.HoldRequest(faultproxy.Match{})) }},
}

var serverFaults = []fault[*testserver.Process]{
	{"killed", func(p *testserver.Process) func() error { p.Kill(); return p.Start }},
	{"paused", func(p *testserver.Process) func() error {
		err := p.Pause()
		return func() error { return errors.Join(err, p.Resume()) }
	}},
	{"restarted", func(p *testserver.Process) func() error {
		err := p.Restart()
		return func() error { return err }
	}},
}

// promoteStaleReplica cuts replication, with a wrong password, and fails over when healed.
func promoteStaleReplica(group *testserver.RedisSentinel) (heal func() error) {
	onAll := func(command ...string) (err error) {
		for _, server := range group.Servers {
			_, failed := server.Do(command...)
			err = errors.Join(err, failed)
		}
		return err
	}
	err := errors.Join(onAll("CONFIG", "SET", "masterauth", "wrong"), onAll("CLIENT", "KILL", "TYPE", "replica"))
	return func() error {
		// A sentinel that is still busy with the last failover refuses, which is only one fault less.
		if _, refused := group.Sentinels[0].Do("SENTINEL", "FAILOVER", testserver.SentinelMaster); refused == nil {
			time.Sleep(ttl)
		}
		return errors.Join(err, onAll("CONFIG", "SET", "masterauth", ""))
	}
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// A round is faults that overlap: on one or two workers, and perhaps on a server.
type round struct {
	names  []string
	heals  []func() error
	length time.Duration
}

func (r *run) injectRound(ctx context.Context, rng *rand.Rand) (round, error) {
	rd := round{length: ttl/20 + time.Duration(rng.Int64N(int64(ttl*3/2)))}
	faults := workerFaults
	if r.onlyPartitions {
		faults, rd.length = []fault[target]{partition}, ttl*3/2
	}
	for _, i := range rng.Perm(len(r.workers))[:1+rng.IntN(2)] {
		f, t := pick(rng, faults), target{r.workers[i], r.workers[i].network.Controls}
		name := f.name + " on " + t.name
		if addr := pick(rng, pick(rng, r.site.stores).servers).Addr; rng.IntN(3) == 0 {
			proxy, err := t.process.network.Proxy(addr)
			if err != nil {
				return rd, err
			}
			t.network, name = proxy.Controls, name+" to "+addr
		}
		rd.names, rd.heals = append(rd.names, name), append(rd.heals, f.inject(t))
	}
	if r.onlyPartitions || rng.IntN(5) < 3 && r.rounds > 0 { // a short run still has one
		return rd, nil
	}
	store, f := pick(rng, r.site.stores), pick(rng, serverFaults)
	if store.forget != nil {
		r.windows = append(r.windows, window{from: now()})
		if rng.IntN(2) == 0 {
			rd.names, rd.heals = append(rd.names, "failover to a stale replica"), append(rd.heals, store.forget())
			return rd, nil
		}
	}
	server, role := pick(rng, store.servers), "server "
	if rng.IntN(3) > 0 && store.leader != nil {
		var err error
		if server, err = store.leader(ctx); err != nil {
			return rd, err
		}
		role = "leader "
	}
	rd.names, rd.heals = append(rd.names, role+server.Addr+" "+f.name), append(rd.heals, f.inject(server))
	return rd, nil
}
