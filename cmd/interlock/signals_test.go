//go:build unix

package main

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/interlock-go/interlock"
)

// stubborn starts a grandchild that ignores TERM, and waits for it.
const stubborn = `sh -c 'trap "" TERM; echo $$ > grandchild; exec sleep 120' & wait`

// awaitWaiter returns once the key "job" has a holder and a waiter.
func (s site) awaitWaiter() {
	s.Helper()
	locker, err := interlock.Open(s.Context(), s.url)
	check(s, err)
	defer locker.Close()
	eventually(s.T, "a second process waits", func() bool {
		entries, err := locker.(interlock.Extended).List(s.Context(), "job")
		return err == nil && len(entries) == 2
	})
}

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH} {
		s := newSite(t)
		p := s.run(fmt.Sprintf(`trap 'interlock run -n job -- true 2>/dev/null || exit 7' %d; echo > ready; while :; do sleep 0.05; done`, sig))
		s.read("ready")
		p.signal(sig)
		p.exits(7) // the handler ran, with the lock still held
	}
}

func TestIgnoredSignalStaysIgnored(t *testing.T) {
	t.Parallel()
	newSite(t).start("nohup", "interlock", "run", "job", "--", "sh", "-c", `kill -HUP $PPID $$; sleep 0.2`).exits(0)
}

func TestSignalEndsTheWait(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run(`echo > ready; sleep 120`)
	s.read("ready")
	waiter := s.run(`echo ran`)
	s.awaitWaiter()
	waiter.signal(syscall.SIGTERM)
	if output := waiter.exits(143); output != "" {
		t.Errorf("it printed %q", output)
	}
}

func TestTerminatedCommandTakesItsChildren(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.run(stubborn)
	grandchild := s.read("grandchild")
	p.signal(syscall.SIGTERM)
	p.exits(143)
	if state(grandchild) != "" {
		t.Error("the grandchild runs on without the lock")
	}
}

func TestFinishedCommandMayLeaveADaemon(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run(`(sleep 1; echo > survived) &`).exits(0)
	s.run(`true`, "-n").exits(0)
	s.read("survived")
}

func TestKillingInterlockKillsTheWholeJob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.run(stubborn)
	grandchild := s.read("grandchild")
	check(t, syscall.Kill(-p.Process.Pid, syscall.SIGKILL))
	eventually(t, "the grandchild is dead", func() bool { return state(grandchild) == "" })
}

// The guard is told of the job only once that has started.
func TestGuardFindsAJobThatItWasNeverToldOf(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	t.Parallel()
	s := newSite(t)
	launch := func(cmd *exec.Cmd) {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		check(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	}
	job := func() (id, pid string) {
		id = rand.Text()
		cmd := s.command("sleep", "120")
		cmd.Env = append(cmd.Env, "INTERLOCK_JOB="+id)
		launch(cmd)
		return id, strconv.Itoa(cmd.Process.Pid)
	}
	_, bystander := job()
	id, pid := job()
	guard := s.command("interlock", "__guard", id, "50ms")
	input, err := guard.StdinPipe()
	check(t, err)
	launch(guard)

	eventually(t, "the job has stopped", func() bool { return state(pid) == "T" })
	check(t, input.Close())
	eventually(t, "the job is dead", func() bool { return state(pid) == "" })
	if got := state(bystander); got == "" || got == "T" {
		t.Errorf("another job is in state %q", got)
	}
}

func TestLossGivesTheCommandTimeToStop(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.url = "file://" + filepath.Join(s.dir, "locks") + "?ttl=100s"
	s.run(`trap 'sleep 0.2; echo > tidied; exit 0' TERM; sleep 120 & wait`, "--max-hold", "2s").exits(exitLost)
	s.read("tidied")
}

func TestCommandStoppedByAnotherKeepsTheLock(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.run(`echo $$ > pid; kill -STOP $$; exit 3`)
	pid := s.read("pid")
	eventually(t, "the command has stopped", func() bool { return state(pid) == "T" })
	s.run(`true`, "-n").exits(1)
	number, _ := strconv.Atoi(pid)
	check(t, syscall.Kill(number, syscall.SIGCONT))
	p.exits(3)
}

func TestJobPausesAndResumesWithInterlock(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.run(`sleep 120 & echo $! > pid; wait`)
	pid := s.read("pid")
	p.signal(syscall.SIGSTOP)
	eventually(t, "the job has stopped", func() bool { return state(pid) == "T" })
	p.signal(syscall.SIGCONT)
	eventually(t, "the job runs again", func() bool { return state(pid) == "S" })
	p.signal(syscall.SIGTERM)
	p.exits(143)
}
