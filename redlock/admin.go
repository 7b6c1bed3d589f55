package redlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/redisnode"
)

// Ping needs only a majority, but refuses any server that is unfit.
func (s *store) Ping(ctx context.Context) error {
	p := &poll{patience: s.longPatience()}
	s.conduct(ctx, p)
	errs := p.errs()
	if i := slices.IndexFunc(errs, driver.IsPermanent); i >= 0 {
		return fmt.Errorf("%s: %w", s.lanes[i].node.Addr(), errs[i])
	}
	return s.majority(ctx, errs)
}

// majority returns nil if a majority of errs are.
func (s *store) majority(ctx context.Context, errs []error) error {
	succeeded := 0
	for _, err := range errs {
		if err == nil {
			succeeded++
		}
	}
	if succeeded >= s.quorum {
		return nil
	}
	return errors.Join(ctx.Err(), s.noMajority(errs))
}

// Raise returns the highest value in a majority. Of racing calls, at most one
// sees the register below what they raise it to, but perhaps none does.
func (s *store) Raise(ctx context.Context, name string, n int64) (int64, error) {
	key := s.scripts.Register(name)
	if name == driver.Floor {
		key = s.scripts.Floors()[0]
	}
	lowest, highest, err := s.raise(ctx, key, n)
	if err == nil && highest > max(lowest, n) {
		// What this call has seen must not be hidden from the next one's majority.
		_, _, err = s.raise(ctx, key, highest)
	}
	return highest, err
}

func (s *store) raise(ctx context.Context, key string, n int64) (lowest, highest int64, err error) {
	p := &poll{word: func(int64) redisnode.Call { return redisnode.Raise(key, n) }}
	p.decided = func() bool { return p.answers >= s.quorum || len(s.lanes)-p.fails < s.quorum }
	s.conduct(ctx, p)
	errs := p.errs()
	lowest = driver.MaxToken
	for i := range errs {
		if errs[i] == nil {
			lowest, highest = min(lowest, p.calls[i].Old()), max(highest, p.calls[i].Old())
		}
	}
	return lowest, highest, s.majority(ctx, errs)
}

// List shows the entries that a majority has. Those that a majority has granted hold.
func (s *store) List(ctx context.Context, key string) ([]driver.Entry, error) {
	lists, errs := survey(ctx, s, func(n *redisnode.Node) ([]redisnode.Listed, error) { return n.List(ctx, s.scripts, key) })
	if err := s.majority(ctx, errs); err != nil {
		return nil, err
	}
	copies := map[driver.Ref][]redisnode.Listed{}
	for _, e := range slices.Concat(lists...) {
		copies[e.Ref] = append(copies[e.Ref], e)
	}
	var merged []redisnode.Listed
	for _, same := range copies {
		if len(same) >= s.quorum {
			merged = append(merged, s.merge(same))
		}
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(merged, func(a, b redisnode.Listed) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), rank[a.Held]-rank[b.Held], cmp.Compare(a.Ticket, b.Ticket), cmp.Compare(a.ID, b.ID))
	})
	entries := make([]driver.Entry, len(merged))
	for i := range merged {
		entries[i] = merged[i].Entry
	}
	return entries, nil
}

// merge picks the copy with the token that most servers have, which is the lease's.
func (s *store) merge(copies []redisnode.Listed) redisnode.Listed {
	holding, backers := 0, map[int64]int{}
	for _, e := range copies {
		if e.Held {
			holding++
			backers[e.Token]++
		}
	}
	e := slices.MaxFunc(copies, func(a, b redisnode.Listed) int {
		return cmp.Or(backers[a.Token]-backers[b.Token], cmp.Compare(a.Token, b.Token))
	})
	if holding < s.quorum {
		e.Held, e.Token = false, 0
	}
	return e
}

func (s *store) Purge(ctx context.Context) error {
	_, errs := survey(ctx, s, func(n *redisnode.Node) (struct{}, error) { return struct{}{}, n.Purge(ctx, s.scripts.Layout) })
	return errors.Join(errs...)
}

func (s *store) Review(ctx context.Context) ([]driver.Finding, error) {
	type review struct {
		findings []driver.Finding
		info     redisnode.Info
	}
	reviews, errs := survey(ctx, s, func(n *redisnode.Node) (r review, err error) {
		r.findings, r.info, err = n.Review(ctx, s.Settings, s.scripts.Layout)
		return r, err
	})
	if !slices.Contains(errs, nil) {
		return nil, s.noMajority(errs)
	}
	n := len(s.lanes)
	findings := []driver.Finding{redisnode.Judge("servers", strconv.Itoa(n), n >= 3 && n%2 == 1, driver.Risky,
		"use an odd number, three or more: an even number outlives no more failures than one fewer")}
	for i, r := range reviews {
		if errs[i] != nil {
			r.findings = []driver.Finding{{Setting: "server", Value: "unreachable", Verdict: driver.Unknown, Advice: errs[i].Error()}}
		} else {
			first := slices.IndexFunc(reviews, func(other review) bool { return other.info.RunID() == r.info.RunID() })
			replicas := r.info.Replicas(time.Hour)
			r.findings = append(r.findings,
				redisnode.Judge("run_id", r.info.RunID(), first == i, driver.Unsafe, "this is "+s.lanes[first].node.Addr()+" again; list each server once"),
				redisnode.Judge("connected replicas", strconv.Itoa(replicas), replicas == 0, driver.Risky,
					"never promote one in its place: it may lack locks, and does not sit out restart_wait"))
		}
		for _, f := range r.findings {
			f.Setting = s.lanes[i].node.Addr() + " " + f.Setting
			findings = append(findings, f)
		}
	}
	return findings, nil
}

// survey asks every server outside the lanes, which a long answer would block.
// Once a majority has answered, the rest get as long again, and a little more.
func survey[T any](ctx context.Context, s *store, ask func(*redisnode.Node) (T, error)) ([]T, []error) {
	type answer struct {
		server int
		value  T
		err    error
	}
	began, answers := time.Now(), make(chan answer, len(s.lanes))
	for i, l := range s.lanes {
		s.crew.Go(func(context.Context) {
			value, err := ask(l.node)
			answers <- answer{i, value, err}
		})
	}
	values, errs := make([]T, len(s.lanes)), slices.Repeat([]error{errNoAnswer}, len(s.lanes))
	var enough <-chan time.Time
	succeeded := 0
	for range s.lanes {
		select {
		case a := <-answers:
			if values[a.server], errs[a.server] = a.value, a.err; a.err == nil {
				succeeded++
			}
			if succeeded == s.quorum && enough == nil {
				enough = time.After(time.Since(began) + s.longPatience())
			}
			continue
		case <-enough:
		case <-ctx.Done():
		case <-s.crew.Dismissed():
		}
		break
	}
	return values, errs
}
