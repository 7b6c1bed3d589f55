package workload

import (
	"runtime"

	"golang.org/x/sync/errgroup"
)

// InParallel calls f for each number below n, from up to width goroutines.
func InParallel(width, n int, f func(i int) error) error {
	var group errgroup.Group
	for first := range min(n, width) {
		group.Go(func() error {
			for i := first; i < n; i += width {
				if err := f(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// LiveHeap returns how many bytes this process has in use.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first only moves pooled buffers aside
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
