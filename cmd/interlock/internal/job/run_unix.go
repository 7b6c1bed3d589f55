//go:build unix

package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// relayed lists the signals that are passed on to the job.
var relayed = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT,
}

// grace is the time between TERM and KILL.
func (j *Job) grace() time.Duration { return min(j.Margin/2, 10*time.Second) }

// pulse is how often the guard is reassured, and silence how long it waits for that.
func (j *Job) pulse() time.Duration   { return j.Margin / 8 }
func (j *Job) silence() time.Duration { return j.Margin * 7 / 8 }

// A group is a running job: a process group that the command leads.
type group struct {
	*Job
	pid      int
	terminal *terminal
	guard    *guard
	changes  chan syscall.WaitStatus // closed once the command has ended

	reassured time.Time // when the guard last was
	thawing   bool      // the guard has only just been told to unfreeze the job

	interrupted bool // it has been asked to end
	pausing     bool // it has been asked to stop for now
	suspended   bool // it has stopped, and this process with it
}

// Run runs the job and returns the command's status, 128+n if signal n ended it.
// If ctx ends first, the job's processes get TERM, then KILL, and are gone when
// Run returns. Signals stay caught afterwards, so that none cuts the release short.
func (j *Job) Run(ctx context.Context) (status int, err error) {
	signals := make(chan os.Signal, 2*len(relayed))
	for _, sig := range relayed {
		if !signal.Ignored(sig) { // as under nohup; catching it would undo that for the command
			signal.Notify(signals, sig)
		}
	}
	if err := j.Ready(); err != nil {
		return 0, err
	}
	runtime.LockOSThread() // the signal at a parent's death follows the thread that forked
	defer runtime.UnlockOSThread()

	id := rand.Text()
	j.Setenv(idVariable, id)
	guard, guarded := startGuard(id, j.silence()), time.Now()
	defer guard.dismiss()
	tty := openTerminal()
	defer tty.close()

	j.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(j.cmd.SysProcAttr)
	tty.prepare(j.cmd.SysProcAttr)
	if err := j.Err(); err != nil {
		return 0, err
	}
	if err := j.cmd.Start(); errors.Is(err, syscall.ENOEXEC) {
		return 0, &StartError{fmt.Errorf("%w; a script needs a first line such as #!/bin/sh", err)}
	} else if err != nil {
		return 0, &StartError{err}
	}
	g := &group{Job: j, pid: j.cmd.Process.Pid, terminal: tty, guard: guard, changes: make(chan syscall.WaitStatus), reassured: guarded}
	guard.watch(g.pid)
	go g.wait()
	return g.supervise(ctx, signals), nil
}

// wait reports each time the command stops, which os.Process.Wait does not, and its end.
func (g *group) wait() {
	defer close(g.changes)
	for {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(g.pid, &status, syscall.WUNTRACED, nil); errors.Is(err, syscall.EINTR) {
			continue
		} else if err != nil {
			return
		}
		g.changes <- status
		if status.Exited() || status.Signaled() {
			return
		}
	}
}

func (g *group) supervise(ctx context.Context, signals <-chan os.Signal) int {
	const killed = 128 + int(syscall.SIGKILL)
	pulse := time.NewTicker(g.pulse())
	defer pulse.Stop()
	for {
		select {
		case <-ctx.Done():
			g.end()
			return killed
		case <-pulse.C:
			if g.Err() == nil { // else ctx has ended
				g.thawing, g.reassured = g.frozen(), time.Now()
				g.guard.reassure()
			}
		case sig := <-signals:
			if g.Err() == nil {
				g.relay(sig.(syscall.Signal))
			}
		case status, known := <-g.changes:
			switch {
			case !known:
				g.end()
				return killed
			case status.Signaled():
				g.end() // its helpers must not carry on without the lock
				return 128 + int(status.Signal())
			case status.Exited():
				if g.interrupted || g.Err() != nil {
					g.end()
				}
				return status.ExitStatus()
			}
			g.stopped(status.StopSignal())
		}
	}
}

// frozen reports whether this process has been paused, and so the job too.
func (g *group) frozen() bool { return time.Since(g.reassured) > g.silence() }

// send signals every process of the job, and reports whether there are any.
func (g *group) send(sig syscall.Signal) bool {
	return !errors.Is(syscall.Kill(-g.pid, sig), syscall.ESRCH)
}

func (g *group) relay(sig syscall.Signal) {
	switch sig {
	case syscall.SIGCONT:
		g.pausing, g.suspended = false, false
		g.terminal.lend(g.pid)
	case syscall.SIGTSTP:
		g.pausing = true
	case syscall.SIGINT, syscall.SIGTERM:
		g.interrupted = true
		defer g.send(syscall.SIGCONT) // a stopped process would not hear it
	}
	g.send(sig)
}

// stopped makes job control work through this process: the command gets the
// terminal when it needs it, and Ctrl-Z returns the user to the shell.
func (g *group) stopped(sig syscall.Signal) {
	needsTerminal := sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
	if needsTerminal {
		g.terminal.wanted = true
		if g.terminal.lend(g.pid) {
			g.send(syscall.SIGCONT)
			if g.pausing {
				g.send(syscall.SIGTSTP) // continuing has discarded the one that was pending
			}
			return
		}
	}
	byTerminal := needsTerminal || g.terminal.lent
	switch {
	case sig == syscall.SIGSTOP && (g.frozen() || g.thawing): // the guard's doing
	case !byTerminal && !g.pausing: // someone else stopped it, and will resume it: keep the lock
	case !underJobControl():
		if g.pausing = false; sig == syscall.SIGTSTP { // no shell would ever resume it
			g.send(syscall.SIGCONT)
		}
	default:
		g.send(syscall.SIGSTOP) // renewal is about to stop, so nothing may be left running
		g.suspended = true
		g.terminal.reclaim()
		target := os.Getpid()
		if byTerminal {
			target = 0 // the whole of this process's group, as the terminal would have
		}
		_ = syscall.Kill(target, syscall.SIGSTOP) // a process may always signal itself
	}
}

// end returns once the job is gone.
func (g *group) end() {
	// After a pause the key may be another's already, so the job never wakes.
	if !g.suspended && !g.frozen() {
		g.send(syscall.SIGTERM)
		g.send(syscall.SIGCONT)
		if g.awaitEmpty(g.grace()) {
			return
		}
	}
	g.send(syscall.SIGKILL)
	g.awaitEmpty(min(g.grace(), time.Second)) // bounded, since a zombie counts as a member
}

// awaitEmpty reports whether the group emptied within limit.
func (g *group) awaitEmpty(limit time.Duration) bool {
	timeout, changes := time.After(limit), g.changes
	for changes != nil || g.send(0) {
		select {
		case _, running := <-changes:
			if !running {
				changes = nil
			}
		case <-time.After(2 * time.Millisecond):
		case <-timeout:
			return false
		}
	}
	return true
}
