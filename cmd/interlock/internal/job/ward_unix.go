//go:build unix

package job

import (
	"bufio"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// guardArg makes this program a guard.
	guardArg = "__guard"
	// idVariable is how a guard finds a job whose group it has not been told.
	idVariable = "INTERLOCK_JOB"
)

// A ward is a job as its guard knows it.
type ward struct {
	id    string
	group int // zero until it is named or found
	pipe  *os.File
	input *bufio.Reader
}

// ServeGuard does not return if this process was started as a job's guard. A
// program that runs jobs calls it first in main.
func ServeGuard() {
	if len(os.Args) != 4 || os.Args[1] != guardArg {
		return
	}
	silence, err := time.ParseDuration(os.Args[3])
	if err != nil {
		os.Exit(1)
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	_ = syscall.SetNonblock(syscall.Stdin, true) // for deadlines; without them it still kills
	pipe := os.NewFile(uintptr(syscall.Stdin), "pipe")
	w := ward{id: os.Args[2], pipe: pipe, input: bufio.NewReader(pipe)}
	for err == nil {
		if err = w.awaitPulse(time.Now().Add(silence)); errors.Is(err, os.ErrDeadlineExceeded) {
			w.send(syscall.SIGSTOP)
			if err = w.awaitPulse(time.Time{}); err == nil {
				w.send(syscall.SIGCONT)
			}
		}
	}
	w.send(syscall.SIGKILL)
	os.Exit(0)
}

// awaitPulse reads up to an empty line. One that names the group says nothing of the lock.
func (w *ward) awaitPulse(deadline time.Time) error {
	_ = w.pipe.SetReadDeadline(deadline)
	for {
		line, err := w.input.ReadString('\n')
		if err != nil || line == "\n" {
			return err
		}
		w.group, _ = strconv.Atoi(strings.TrimSpace(line))
	}
}

// send signals the job. That runs before its group can be named, so it may have to be
// looked for, and more than once: a process shows no environment while it starts a program.
func (w *ward) send(sig syscall.Signal) {
	for _, pause := range [...]time.Duration{0, 20 * time.Millisecond, 200 * time.Millisecond} {
		if w.group == 0 {
			time.Sleep(pause)
			w.group = groupWith(idVariable + "=" + w.id)
		}
	}
	if w.group > 1 {
		_ = syscall.Kill(-w.group, sig) // the job may be gone
	}
}
