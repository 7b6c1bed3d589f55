//go:build !linux

package workload

import "time"

func pauseExactly(d time.Duration) error {
	time.Sleep(d)
	return nil
}
