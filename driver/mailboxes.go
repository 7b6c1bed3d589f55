package driver

import (
	"context"
	"sync"
)

// Mailboxes carries a store's notifications to Wait, and keeps those that come
// early. Open an attempt's mailbox before sending a request that may queue it,
// and close it once the attempt is granted or released. The zero value is ready.
type Mailboxes struct {
	mu    sync.Mutex
	boxes map[string]*mailbox // nil for an open one that has not been used: most never are
}

type mailbox struct {
	result Result
	full   chan struct{} // set while a Wait blocks
	posted bool
}

// Open starts keeping notifications for id, if it does not already.
func (m *Mailboxes) Open(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.boxes == nil {
		m.boxes = map[string]*mailbox{}
	}
	if _, open := m.boxes[id]; !open {
		m.boxes[id] = nil
	}
}

// use returns id's mailbox, or nil if it is not open.
func (m *Mailboxes) use(id string) *mailbox {
	box, open := m.boxes[id]
	if open && box == nil {
		box = &mailbox{}
		m.boxes[id] = box
	}
	return box
}

// Close forgets id.
func (m *Mailboxes) Close(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.boxes, id)
}

// Post leaves a grant for id or, with a zero Result, a hint to ask again. It
// never blocks, and reports whether the mailbox was open.
func (m *Mailboxes) Post(id string, r Result) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	box := m.use(id)
	if box != nil {
		box.post(r)
	}
	return box != nil
}

// PostAll hints to every open mailbox, as after a gap in the notifications.
func (m *Mailboxes) PostAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id := range m.boxes {
		m.use(id).post(Result{})
	}
}

func (b *mailbox) post(r Result) {
	if b.result.Status != Granted {
		b.result = r
	}
	if !b.posted && b.full != nil {
		b.full <- struct{}{}
	}
	b.posted = true
}

// Wait takes what was posted for ref, blocking until there is something or ctx
// ends. With no open mailbox it returns at once.
func (m *Mailboxes) Wait(ctx context.Context, ref Ref) Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	box := m.use(ref.ID)
	if box == nil {
		return Result{}
	}
	if !box.posted {
		full := make(chan struct{}, 1)
		box.full = full
		m.mu.Unlock()
		select {
		case <-full:
		case <-ctx.Done():
		}
		m.mu.Lock()
	}
	result := box.result
	*box = mailbox{}
	return result
}
