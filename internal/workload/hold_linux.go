package workload

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pauseExactly waits for d, and no longer. time.Sleep would not do: the runtime
// waits in whole milliseconds, and starts again after each packet, so the other
// clients' traffic would stretch a hold of 1 ms to nearly 2.
func pauseExactly(d time.Duration) error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	err = unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil)
	timer := os.NewFile(uintptr(fd), "timer")
	defer timer.Close()
	if err == nil {
		_, err = timer.Read(make([]byte, 8))
	}
	return err
}
