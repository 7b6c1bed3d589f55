package memory

import (
	"time"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/list"
)

// A queue is one key's entries. Only the holders stand between the first waiter
// and the key, so a hand-over costs the same however many wait.
type queue struct {
	key       string
	holders   list.List[entry]
	waiters   list.List[entry]
	lastToken int64
}

type entry struct {
	driver.Entry
	node     list.Node[entry]
	queue    *queue
	client   *client
	tokens   int
	minToken int64
	expires  time.Time
}

func (e *entry) result() driver.Result {
	if e.Held {
		return driver.Result{Status: driver.Granted, Token: e.Token, Tokens: e.tokens}
	}
	return driver.Result{Status: driver.Queued}
}

// admits reports whether the holders leave room for one more.
func (q *queue) admits(shared bool) bool {
	return q.holders.Empty() || shared && q.holders.Front().Shared
}

// find returns ref's entry, unless it has expired.
func (ns *namespace) find(ref driver.Ref, now time.Time) *entry {
	e := ns.entries[ref]
	if e != nil && !now.Before(e.expires) {
		ns.remove(e)
		ns.promote(e.queue, now)
		return nil
	}
	return e
}

func (ns *namespace) acquire(c *client, req driver.Request, now time.Time) driver.Result {
	e := ns.find(req.Ref, now)
	if q := ns.queues[req.Key]; q != nil {
		ns.promote(q, now)
	}
	if e != nil {
		e.expires = now.Add(c.ttl)
		return e.result()
	}
	q := ns.queues[req.Key]
	if q == nil {
		q = &queue{key: req.Key, lastToken: ns.retired}
		ns.queues[req.Key] = q
	}
	free := q.waiters.Empty() && q.admits(req.Shared)
	if !free && !req.Queue {
		return driver.Result{Status: driver.Busy}
	}
	e = &entry{
		Entry: driver.Entry{Ref: req.Ref, Shared: req.Shared, Owner: req.Owner, Note: req.Note, Since: now},
		queue: q, client: c, tokens: max(req.Tokens, 1), minToken: req.MinToken, expires: now.Add(c.ttl),
	}
	ns.entries[req.Ref] = e
	if free {
		ns.grant(e, now)
	} else {
		c.mail.Open(req.ID)
		q.waiters.Push(&e.node, e)
	}
	return e.result()
}

func (ns *namespace) grant(e *entry, now time.Time) {
	q := e.queue
	e.Held, e.Since = true, now
	e.Token = max(q.lastToken+1, ns.floor+1, e.minToken, now.UnixMicro())
	q.lastToken = e.Token + int64(e.tokens) - 1
	ns.highest = max(ns.highest, q.lastToken)
	q.holders.Push(&e.node, e)
}

// promote drops the expired entries that are in the way, grants the waiters
// that can now hold, and forgets a queue that is empty.
func (ns *namespace) promote(q *queue, now time.Time) {
	for e := q.holders.Front(); e != nil && !now.Before(e.expires); e = q.holders.Front() {
		ns.remove(e)
	}
	for e := range q.waiters.All() {
		if !now.Before(e.expires) {
			ns.remove(e)
			continue
		}
		if !q.admits(e.Shared) {
			break
		}
		q.waiters.Remove(&e.node)
		ns.grant(e, now)
		e.client.mail.Post(e.ID, e.result())
	}
	if q.holders.Empty() {
		ns.retired = max(ns.retired, q.lastToken)
		delete(ns.queues, q.key)
	}
}

func (ns *namespace) remove(e *entry) {
	if e.Held {
		e.queue.holders.Remove(&e.node)
	} else {
		e.queue.waiters.Remove(&e.node)
	}
	delete(ns.entries, e.Ref)
	e.client.mail.Close(e.ID)
}

// sweepInterval spaces out sweeps, which heartbeats ask for far more often.
const sweepInterval = time.Second

// sweep removes expired entries on keys that nobody asks about any more.
func (ns *namespace) sweep(now time.Time) {
	if now.Sub(ns.swept) >= sweepInterval {
		ns.swept = now
		for ref := range ns.entries {
			ns.find(ref, now)
		}
	}
}
