package workload

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Each power of two has 2^precision buckets, so a quantile is within 2%.
const precision = 6

// A histogram counts durations from many goroutines, in constant space.
type histogram [(64 - precision) << precision]atomic.Int64

func (h *histogram) add(d time.Duration) {
	n := uint64(max(d, 0))
	shift := max(bits.Len64(n)-precision-1, 0)
	h[shift<<precision+int(n>>shift)].Add(1)
}

// quantile returns the top of the bucket that holds the qth share of the samples.
func (h *histogram) quantile(q float64) time.Duration {
	var total, seen int64
	for i := range h {
		total += h[i].Load()
	}
	for i := range h {
		if seen += h[i].Load(); seen > 0 && seen >= int64(math.Ceil(q*float64(total))) {
			shift := max(i>>precision-1, 0)
			return time.Duration(i-shift<<precision+1)<<shift - 1
		}
	}
	return 0
}
