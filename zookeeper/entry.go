package zookeeper

import (
	"context"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/interlock-go/interlock/driver"
)

// An entry is what this client knows about one attempt.
//
// One call at a time claims it, and only that call sends requests that create or
// delete its node. So a release cannot overtake a create, however late the create.
type entry struct {
	driver.Ref
	parent *parent

	// Guarded by the store's mutex.
	claim   <-chan struct{} // closed when the call that has it ends
	label   label
	removal watch // on its own node, once it has been renewed

	// Written under both the claim and the mutex, so either is enough to read them.
	node
	token int64 // the first one granted; zero until then

	// Guarded by the claim.
	ahead    watch // on the entry that it waited for, if any
	unsure   bool  // it may have a node that path does not name
	stray    bool  // only a release has named it
	shared   bool
	queue    bool
	tokens   int16 // wanted, and granted in full
	minToken int64
}

// A node is an entry's place in the store. The zero value is none.
type node struct {
	path    string
	session int64
}

// weight is what the entry adds to the transaction that ends its session: its
// path, and four bytes for the length.
func (e *entry) weight() int {
	return len(e.parent.path) + len(e.ID) + len("/-"+exclusiveMode+firstSequence) + 4
}

// A task is one item of a call: a claimed entry and the answer for it.
type task struct {
	*entry
	result *driver.Result
}

func (t task) fail(err error) {
	*t.result = driver.Result{Err: explain(err)}
	if !t.unsure && t.path == "" {
		t.result.Status = driver.Refused
	}
}

// withEntries claims the entries of refs, lets begin see each under the mutex, and
// runs work on them. It returns when ctx ends, but the claim lasts as long as work.
func (s *store) withEntries(ctx context.Context, refs []driver.Ref, begin func(int, *entry), work func([]task) error) ([]driver.Result, error) {
	if err := s.awaitServer(ctx, false); err != nil {
		return slices.Repeat([]driver.Result{{Status: driver.Refused, Err: err}}, len(refs)), nil
	}
	done := make(chan struct{})
	results := make([]driver.Result, len(refs))
	tasks := make([]task, len(refs))
	if err := s.lockUnclaimed(ctx, refs); err != nil {
		return nil, err
	}
	for i, ref := range refs {
		e := s.entries[ref.ID]
		if e == nil {
			e = &entry{Ref: ref, parent: s.parents.use(s.paths, ref.Key), stray: true}
			s.entries[ref.ID] = e
			s.pathBytes += e.weight()
		}
		if e.claim == done { // named twice in one release
			results[i].Status = driver.Released
			continue
		}
		e.claim, tasks[i] = done, task{e, &results[i]}
		begin(i, e)
	}
	s.mu.Unlock()
	tasks = slices.DeleteFunc(tasks, func(t task) bool { return t.entry == nil })

	return detach(ctx, &s.calls, func() ([]driver.Result, error) {
		defer close(done)
		defer s.unclaim(tasks)
		return results, work(tasks)
	})
}

// lockUnclaimed takes the mutex at a moment when none of refs is claimed.
func (s *store) lockUnclaimed(ctx context.Context, refs []driver.Ref) error {
	for {
		s.mu.Lock()
		i := slices.IndexFunc(refs, func(ref driver.Ref) bool { return s.entries[ref.ID] != nil && s.entries[ref.ID].claim != nil })
		if i < 0 {
			return nil
		}
		claim := s.entries[refs[i].ID].claim
		s.mu.Unlock()
		select {
		case <-claim:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// unclaim also forgets the entries that have nothing in the store.
func (s *store) unclaim(tasks []task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range tasks {
		t.claim = nil
		if t.stray || !t.unsure && t.path == "" {
			delete(s.entries, t.ID)
			s.pathBytes -= t.weight()
			s.parents.leave(t.Key)
			s.sweeper.schedule()
		}
	}
}

// setNode records where a claimed entry is, or that it is nowhere.
func (s *store) setNode(e *entry, n node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.node, e.unsure, e.removal, e.token, e.label.token = n, false, nil, 0, 0
}

// locate looks for the node of an unsure entry. After a barrier the answer is
// final: a server drops what is still to come from a session's earlier connection.
func (s *store) locate(e *entry) error {
	queue, _, err := s.readQueue(e.parent)
	if err != nil {
		return err
	}
	var found node
	if i := slices.IndexFunc(queue, func(p place) bool { return p.id == e.ID }); i >= 0 {
		path := e.parent.path + "/" + queue[i].name
		exists, stat, err := s.conn.Exists(path)
		if err != nil {
			return err
		}
		if exists && stat.EphemeralOwner != 0 {
			found = node{path, stat.EphemeralOwner}
		}
	}
	s.setNode(e, found)
	return nil
}

// resolve locates the unsure entries, and returns the tasks that have not failed.
func (s *store) resolve(tasks []task) []task {
	unsure := filter(tasks, func(t task) bool { return t.unsure })
	if len(unsure) == 0 {
		return tasks
	}
	barrierErr := s.barrier()
	each(unsure, func(t task) error {
		if barrierErr != nil {
			return barrierErr
		}
		return s.locate(t.entry)
	})
	return filter(tasks, func(t task) bool { return !t.unsure })
}

// readQueue returns the queue under p, and the zxid of its last change.
func (s *store) readQueue(p *parent) (queue []place, changed int64, err error) {
	children, stat, err := s.conn.Children(p.path)
	if err != nil {
		return nil, 0, ignore(zk.ErrNoNode, err)
	}
	p.saw(stat)
	return parseQueue(children), stat.Pzxid, nil
}

func (s *store) allRefs() (refs []driver.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		refs = append(refs, e.Ref)
	}
	return refs
}

// each runs f for all tasks at once. An error fails that task alone.
func each(tasks []task, f func(task) error) {
	_ = pipelined(tasks, func(_ int, t task) error { // never an error
		if err := f(t); err != nil {
			t.fail(err)
		}
		return nil
	})
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
