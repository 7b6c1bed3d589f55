package leaserow

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock-go/interlock/driver"
)

const (
	// prunePage is how many rows one statement deletes, and so keeps locked.
	prunePage = 1000
	// lastPrune is the most that pruning delays Close.
	lastPrune = 250 * time.Millisecond
)

// A pruner deletes idle rows. It has a goroutine of its own so that a backlog
// never delays a renewal. Whatever it fails to do, the next round does.
type pruner struct {
	table   table
	used    atomic.Bool // this client has rows to answer for
	due     chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func startPruner(t table, ttl time.Duration) *pruner {
	ctx, cancel := context.WithCancel(context.Background())
	p := &pruner{table: t, due: make(chan struct{}, 1), cancel: cancel}
	p.running.Go(func() {
		for {
			select {
			case <-p.due:
				p.prune(ctx, max(ttl, time.Second))
			case <-ctx.Done():
				return
			}
		}
	})
	return p
}

func (p *pruner) nudge() {
	select {
	case p.due <- struct{}{}:
	default:
	}
}

// stop ends pruning for good.
func (p *pruner) stop() {
	p.used.Store(false)
	p.cancel()
	p.running.Wait()
}

// finish is stop with one more round, since a short program never reaches a heartbeat.
func (p *pruner) finish(ctx context.Context) {
	used := p.used.Load()
	p.stop()
	if used {
		p.prune(ctx, lastPrune)
	}
}

func (p *pruner) prune(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for after := ""; ; {
		names, highest, err := p.table.idle(ctx, after, prunePage)
		if err != nil || len(names) == 0 {
			return
		}
		// The floor first: it is all that remembers the tokens of a deleted row.
		if _, err := p.table.db.Raise(ctx, driver.Floor, highest); err != nil {
			return
		}
		if err := p.table.db.Prune(ctx, names, highest); err != nil || len(names) < prunePage {
			return
		}
		after = names[len(names)-1]
	}
}
