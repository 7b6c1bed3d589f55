package bubble_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock-go/interlock/internal/bubble"
)

// Under synctest.Test and -race, this crashes the runtime.
func TestManyTimersThatAreDue(t *testing.T) {
	const goroutines, timers = 8, 20_000
	bubble.Test(t, func(t *testing.T) {
		var late atomic.Int64
		var all sync.WaitGroup
		start := time.Now()
		for range goroutines {
			all.Go(func() {
				for range timers {
					late.Add(int64((<-time.After(0)).Sub(start)))
				}
			})
		}
		all.Wait()
		if late.Load() != 0 {
			t.Errorf("the fake clock moved by %v in all", time.Duration(late.Load()))
		}
	})
}
