package main

import (
	"context"
	"errors"
	"log"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/interlock-go/interlock"
)

// Every worker holds membersKey for reading, with its name as the note. The leader
// turns those names into a plan, which is the note of planKey.
const (
	membersKey = "example:scheduler:members"
	leaderKey  = "example:scheduler:leader"
	planKey    = "example:scheduler:plan"
)

// A task belongs to the shard shards.Index(its id).
var shards, _ = interlock.NewShards("example:scheduler:tasks", 6)

type worker struct {
	locker interlock.Locker
	name   string
}

// run works until ctx ends, or this worker is cut off for long enough to be dropped.
func (w worker) run(ctx context.Context) error {
	return interlock.Do(ctx, w.locker, membersKey, func(ctx context.Context, _ interlock.Lease) error {
		roles, ctx := errgroup.WithContext(ctx)
		roles.Go(func() error { return interlock.Lead(ctx, w.locker, leaderKey, w.plan, interlock.Note(w.name)) })
		roles.Go(func() error { return w.follow(ctx) })
		return roles.Wait()
	}, interlock.Shared(), interlock.Note(w.name))
}

// plan is the leader's work: it publishes the members whenever they change.
func (w worker) plan(ctx context.Context, _ interlock.Lease) error {
	var publisher task
	defer publisher.stop()
	for status, err := range interlock.Watch(ctx, w.locker, membersKey) {
		if err != nil && !errors.Is(err, interlock.ErrUnavailable) {
			return err
		}
		if len(status) == 0 || len(status[0].Holders) == 0 {
			continue
		}
		var names []string
		for _, member := range status[0].Holders {
			names = append(names, member.Note)
		}
		slices.Sort(names)
		publisher.stop()
		publisher = w.hold(ctx, planKey, strings.Join(names, " "), untilStopped)
	}
	return ctx.Err()
}

// follow serves the shards that the plan gives to this worker. Workers see a new
// plan at different moments; each shard's lock keeps them from overlapping.
func (w worker) follow(ctx context.Context) error {
	keys := shards.Keys()
	servers := make([]task, len(keys))
	for shard := range servers {
		defer servers[shard].stop()
	}
	for plan, err := range interlock.WatchLeader(ctx, w.locker, planKey) {
		if err != nil && !errors.Is(err, interlock.ErrUnavailable) {
			return err
		}
		if plan == nil {
			continue // between plans, keep to the last
		}
		for shard, key := range keys {
			if assignee(shard, strings.Fields(plan.Note)) != w.name {
				servers[shard].stop()
			} else if servers[shard] == nil {
				servers[shard] = w.hold(ctx, key, w.name, untilStopped) // a real one would run the shard's tasks
			}
		}
	}
	return ctx.Err()
}

func assignee(shard int, members []string) string { return members[shard%len(members)] }

func untilStopped(ctx context.Context, _ interlock.Lease) error {
	<-ctx.Done()
	return nil
}

// A task is work in the background. Calling it stops the work and waits for it.
type task func()

func (t *task) stop() {
	if *t != nil {
		(*t)()
		*t = nil
	}
}

// hold runs work under key, and again after any loss, until it is stopped.
func (w worker) hold(ctx context.Context, key, note string, work func(context.Context, interlock.Lease) error) task {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := interlock.Lead(ctx, w.locker, key, work, interlock.Note(note)); ctx.Err() == nil {
			log.Print(err)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
