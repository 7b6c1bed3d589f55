package faultproxy

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// longSleep is where a millisecond stops mattering and cancellation starts to.
const longSleep = 20 * time.Millisecond

// A sleeper waits by reading a timerfd, which wakes the runtime's poller on time
// without spinning or tying up a thread. The zero value is ready.
type sleeper struct {
	fd    int
	timer *os.File
}

func (s *sleeper) sleep(ctx context.Context, d time.Duration) {
	if d <= 0 || d >= longSleep || !s.set(d) {
		sleepCoarsely(ctx, d)
		return
	}
	var expirations [8]byte
	_, _ = s.timer.Read(expirations[:]) // fails only once closed
}

func (s *sleeper) set(d time.Duration) bool {
	if s.timer == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return false
		}
		s.fd, s.timer = fd, os.NewFile(uintptr(fd), "timerfd")
	}
	return unix.TimerfdSettime(s.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) == nil
}

func (s *sleeper) close() {
	if s.timer != nil {
		_ = s.timer.Close()
	}
}
