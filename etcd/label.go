package etcd

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock-go/interlock/driver"
	"github.com/interlock-go/interlock/internal/sleep"
)

// A token comes from the revision of the grant, so it cannot be in the entry
// when that is made. It is written for List once the grant has been kept for
// labelDelay, which spares short holds the write.
const labelDelay = 50 * time.Millisecond

// labelLater is called with mu held.
func (s *store) labelLater(a *attempt) {
	s.unlabelled[a] = struct{}{}
	s.wakeLabeller()
}

func (s *store) wakeLabeller() {
	select {
	case s.labelsDue <- struct{}{}:
	default:
	}
}

func (s *store) labelKeptGrants() {
	if !sleep.For(s.life, labelDelay/2) {
		return
	}
	var due []*attempt
	s.mu.Lock()
	for a := range s.unlabelled {
		if time.Since(time.UnixMicro(a.since)).Abs() >= labelDelay && len(due) < txnsPerCall*itemsPerTxn {
			due = append(due, a)
		}
	}
	s.mu.Unlock()

	ctx, cancel := s.detached()
	defer cancel()
	if err := s.writeLabels(ctx, due); err != nil {
		<-ctx.Done() // before trying again
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unlabelled) > 0 {
		s.wakeLabeller()
	}
}

func (s *store) Label(ctx context.Context, labels []driver.Label) error {
	var due []*attempt
	s.mu.Lock()
	for _, label := range labels {
		if a := s.attempts[label.ID]; a != nil && a.granted() {
			a.label, a.Note = label.Token, label.Note
			due = append(due, a)
		}
	}
	s.mu.Unlock()
	return s.writeLabels(ctx, due)
}

// writeLabels leaves those that fail to be tried again in the background.
func (s *store) writeLabels(ctx context.Context, attempts []*attempt) (failure error) {
	inTxns(attempts, func(attempts []*attempt) {
		if err := s.sendLabels(ctx, attempts); err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			failure = err
			for _, a := range attempts {
				if !a.leaving {
					s.labelLater(a)
				}
			}
		}
	})
	return failure
}

func (s *store) sendLabels(ctx context.Context, attempts []*attempt) error {
	var puts []clientv3.Op
	s.mu.Lock()
	sess, strays := s.session, false
	for _, a := range attempts {
		if a.granted() && !a.leaving {
			puts, strays = append(puts, a.putLabel()), strays || a.strays > 0
		}
		delete(s.unlabelled, a)
	}
	s.mu.Unlock()
	if len(puts) == 0 {
		return nil
	}
	if strays { // one of which would put the entry's first value back
		if _, err := s.raiseFence(ctx, sess); err != nil {
			return err
		}
	}
	_, err := s.conn.do(ctx, puts...)
	return err
}

// putLabel changes nothing if it arrives after a later label, or after the entry has gone.
func (a *attempt) putLabel() clientv3.Op {
	path, value := a.path(), a.value()
	return clientv3.OpTxn(
		[]clientv3.Cmp{createdAt(path, a.created), clientv3.Compare(clientv3.Value(path), "<", value)},
		[]clientv3.Op{clientv3.OpPut(path, value, clientv3.WithIgnoreLease())}, nil)
}
