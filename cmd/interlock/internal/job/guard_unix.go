//go:build unix

package job

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// guardArg makes this program a guard.
const guardArg = "__guard"

// idVariable is how a guard finds a job whose group it was never told.
const idVariable = "INTERLOCK_JOB"

// A guard is a second process, which acts on the job when this one cannot. It
// freezes the job while this process is silent, and so not renewing the lock, and
// kills it when this process dies. The kernel offers only the second, only on
// some systems, and only for the command itself.
//
// A nil guard, where one could not be started, does nothing.
type guard struct {
	cmd   *exec.Cmd
	input *os.File
}

func startGuard(id string) *guard {
	output, input, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer output.Close()
	cmd := &exec.Cmd{
		Path: ownProgram(), Args: []string{os.Args[0], guardArg, id}, Dir: "/", Stdin: output,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true}, // out of reach of signals to this group
	}
	if cmd.Start() != nil {
		input.Close()
		return nil
	}
	return &guard{cmd, input}
}

// watch names the job, and how long a silence the guard should allow.
func (g *guard) watch(group int, silence time.Duration) {
	if g != nil {
		fmt.Fprintln(g.input, group, int64(silence))
	}
}

// reassure tells the guard that the lock is still held.
func (g *guard) reassure() {
	// A guard that has been stopped or killed must not hold up this process.
	if g != nil && g.input.SetWriteDeadline(time.Now().Add(10*time.Millisecond)) == nil {
		fmt.Fprintln(g.input)
	}
}

func (g *guard) dismiss() {
	if g != nil {
		_ = g.cmd.Process.Kill() // someone may have killed it already
		_ = g.cmd.Wait()         // says that it was killed
		g.input.Close()
	}
}

// ServeGuard does not return if this process was started as a job's guard. A
// program that runs jobs calls it first in main.
func ServeGuard() {
	if len(os.Args) != 3 || os.Args[1] != guardArg {
		return
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	_ = syscall.SetNonblock(syscall.Stdin, true) // for deadlines; without them it still kills
	pipe := os.NewFile(uintptr(syscall.Stdin), "pipe")
	input := bufio.NewReader(pipe)

	var group int
	var silence time.Duration
	if _, err := fmt.Fscanln(input, &group, &silence); err != nil || group <= 1 {
		killByID(os.Args[2]) // the job may have had a moment to start others
		os.Exit(1)
	}
	send := func(sig syscall.Signal) { _ = syscall.Kill(-group, sig) } // the job may be gone
	for {
		_ = pipe.SetReadDeadline(time.Now().Add(silence))
		_, err := input.ReadByte()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			send(syscall.SIGSTOP)
			_ = pipe.SetReadDeadline(time.Time{})
			if _, err = input.ReadByte(); err == nil {
				send(syscall.SIGCONT)
			}
		}
		if err != nil {
			send(syscall.SIGKILL)
			os.Exit(0)
		}
	}
}

// killByID looks more than once, since a process shows no environment while it starts a program.
func killByID(id string) {
	for _, pause := range [...]time.Duration{0, 20 * time.Millisecond, 200 * time.Millisecond} {
		time.Sleep(pause)
		for _, pid := range processesWith(idVariable + "=" + id) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may be gone
		}
	}
}
