package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

// maxPathBytes bounds the paths of one client's entries. Ending a session is one
// transaction that names them all, and servers cannot read one of over 2 MB.
const maxPathBytes = 1900 << 10

// sequenceLimit leaves room for other clients' entries before a key's sequence
// number overflows, after which it no longer gives their order.
const sequenceLimit = math.MaxInt32 - 1<<20

var (
	errTooMany = driver.Permanent(fmt.Errorf(
		"the paths of this Locker's held and awaited keys exceed %d KB, the most that a ZooKeeper session can safely have; use more Lockers", maxPathBytes>>10))
	errOverflow = errors.New("the key has used up its sequence numbers; they restart once its queue has emptied")
	errVanished = errors.New("the entry has gone from the store, or its session has ended")
)

func (s *store) Acquire(ctx context.Context, reqs []driver.Request) ([]driver.Result, error) {
	refs := make([]driver.Ref, len(reqs))
	for i, req := range reqs {
		refs[i] = req.Ref
	}
	return s.withEntries(ctx, refs, func(i int, e *entry) {
		req := reqs[i]
		e.stray, e.shared, e.queue, e.minToken = false, req.Shared, req.Queue, req.MinToken
		if e.token == 0 { // a repeated request gets the same grant
			e.tokens = int16(min(max(req.Tokens, 1), driver.MaxTurn))
			e.label.owner, e.label.note = req.Owner, req.Note
		}
	}, s.acquire)
}

func (s *store) acquire(tasks []task) error {
	session, err := s.prepare()
	if err != nil {
		return err
	}
	tasks = s.resolve(tasks)
	placed := filter(tasks, func(t task) bool { return t.path != "" })
	fresh := filter(tasks, func(t task) bool { return t.path == "" })
	together(fresh, func(group []task) error { return s.enqueue(group, session) }, task.fail)
	each(placed, func(t task) error { return s.examine(t, nil) })
	return nil
}

// enqueue gives each task a node and an answer. Unless a key is taken or its
// parent is not as expected, that takes one transaction.
func (s *store) enqueue(tasks []task, session int64) error {
	s.mu.Lock()
	full := s.pathBytes > maxPathBytes
	s.mu.Unlock()
	if full {
		return errTooMany
	}
	for tries := 1; ; tries++ {
		plan := s.planArrivals(tasks)
		results, culprit, err := s.commit(plan.txn)
		switch {
		case err == nil && s.conn.SessionID() == session:
			s.admit(plan, results, session)
			return nil
		case !rejected(err):
			for _, t := range tasks {
				t.unsure = true
			}
			return cmp.Or(err, zk.ErrSessionExpired)
		case culprit < plan.draws:
			return s.checkCounter(err)
		}
		// In a batch many guesses may be wrong, and smaller groups find them sooner.
		if !plan.correct(culprit, err) || tries == 8 || tries == 2 && len(tasks) > 1 {
			return err
		}
	}
}

// An arrivalPlan is a transaction that draws tokens and creates entries.
type arrivalPlan struct {
	txn      txn
	draws    int // how many requests at its start draw the tokens
	arrivals []arrival
}

// An arrival is one entry's part in a plan.
type arrival struct {
	task
	guess int32 // the state of its parent
	first int   // the index of its first request
	path  string
}

func (s *store) planArrivals(tasks []task) arrivalPlan {
	var tokens int16
	arrivals := make([]arrival, len(tasks))
	for i, t := range tasks {
		tokens = max(tokens, t.tokens) // keys can share them
		arrivals[i] = arrival{task: t, guess: t.parent.state.Load(), path: t.parent.path + "/" + entryPrefix(t.ID, t.shared)}
	}
	// New parents go last: no result can be read after a container's.
	slices.SortFunc(arrivals, func(a, b arrival) int { return int(b.guess - a.guess) })

	t := s.draw(int(tokens))
	draws := len(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range arrivals {
		a := &arrivals[i]
		a.first = len(t)
		if a.guess == missing {
			a.path += firstSequence
			t = append(t, s.create(a.parent.path, []byte{}, zk.FlagContainer), s.create(a.path, a.label.encode(), zk.FlagEphemeral))
			continue
		}
		t = append(t, s.create(a.path, a.label.encode(), zk.FlagEphemeralSequential))
		if a.guess == blank { // this write's result counts the children
			t = append(t, &zk.SetDataRequest{Path: a.parent.path, Data: []byte{}, Version: anyVersion})
		}
	}
	return arrivalPlan{t, draws, arrivals}
}

// correct learns from a rejection, and reports whether a wrong guess caused it.
func (p arrivalPlan) correct(culprit int, err error) bool {
	i := slices.IndexFunc(p.arrivals, func(a arrival) bool { return a.first == culprit })
	switch {
	case i >= 0 && errors.Is(err, zk.ErrNodeExists):
		p.arrivals[i].parent.state.Store(present)
	case i >= 0 && errors.Is(err, zk.ErrNoNode):
		p.arrivals[i].parent.state.Store(missing)
	default:
		return false
	}
	return true
}

// admit grants the entries that are alone under their keys, and examines the rest.
func (s *store) admit(plan arrivalPlan, results []zk.MultiResponse, session int64) {
	counter, _ := s.interpret(results[plan.draws-1].Stat) // with none, each entry draws again
	var rest []task
	for _, a := range plan.arrivals {
		alone := a.guess == missing
		if alone {
			a.parent.state.Store(blank)
		} else {
			a.path = results[a.first].String
			alone = a.guess == blank && results[a.first+1].Stat.NumChildren == 1
		}
		s.setNode(a.entry, node{a.path, session})
		if !alone || s.overflowed(a.entry) || !s.take(a.entry, counter) {
			rest = append(rest, a.task)
		} else if err := s.answer(a.task, driver.Granted); err != nil {
			a.fail(err)
		}
	}
	each(rest, func(t task) error { return s.examine(t, counter) })
}

func (s *store) overflowed(e *entry) bool {
	p, _ := parsePlace(path.Base(e.path)) // its own name always parses
	return p.sequence > s.sequenceLimit
}
