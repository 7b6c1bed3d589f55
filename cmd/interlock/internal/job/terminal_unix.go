//go:build unix

package job

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A terminal is this process's controlling terminal, if it has one. Only one
// process group at a time can read it and get its Ctrl-C.
type terminal struct {
	fd     int  // -1 if there is none
	wanted bool // the job should have it whenever this process could
	lent   bool
}

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		fd = -1
	}
	return &terminal{fd: fd}
}

// prepare gives the job the terminal from the start if nothing else is using it.
// In a script or a pipeline the others keep it until the job tries to read.
func (t *terminal) prepare(attr *syscall.SysProcAttr) {
	t.wanted = syscall.Getpgrp() == os.Getpid() && term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout)
	t.lent = t.wanted && t.inForeground()
	attr.Foreground, attr.Ctty = t.lent, t.fd
}

func (t *terminal) inForeground() bool {
	group, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// lend hands the terminal to a group that wants it, and reports whether it did.
func (t *terminal) lend(group int) bool {
	if !t.wanted || !t.inForeground() {
		return false
	}
	t.lent = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil
	return t.lent
}

func (t *terminal) reclaim() {
	if t.lent {
		signal.Ignore(syscall.SIGTTOU)                                       // or asking from the background would stop this process
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, syscall.Getpgrp()) // fails once it has hung up
		t.lent = false
	}
}

func (t *terminal) close() {
	if t.fd >= 0 {
		t.reclaim()
		unix.Close(t.fd)
	}
}

// underJobControl reports whether a shell has given this process a group apart
// from the session's own, and so can resume it.
func underJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != syscall.Getpgrp()
}
