//go:build unix

package job

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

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

// startGuard takes the job's id, and how long a silence the guard should allow.
func startGuard(id string, silence time.Duration) *guard {
	output, input, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer output.Close()
	cmd := &exec.Cmd{
		Path: ownProgram(), Args: []string{os.Args[0], guardArg, id, silence.String()}, Dir: "/", Stdin: output,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true}, // out of reach of signals to this group
	}
	if cmd.Start() != nil {
		input.Close()
		return nil
	}
	return &guard{cmd, input}
}

// watch names the job's group.
func (g *guard) watch(group int) {
	if g != nil {
		fmt.Fprintln(g.input, group)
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
