//go:build unix

package job

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// guardScript reads a process group's id, and kills that group when its input
// ends, which it does when this process dies in any way.
const guardScript = `trap '' HUP INT QUIT TERM; read -r group || exit; read -r _; kill -s KILL -- "-$group"`

// A guard is a small process that kills the job if this process is killed. The
// kernel can do that only on some systems, and only for the command itself.
// A nil guard, on a system with no shell, does nothing.
type guard struct {
	cmd   *exec.Cmd
	input io.Writer
}

func startGuard() *guard {
	cmd := exec.Command("/bin/sh", "-c", guardScript, "interlock-guard")
	cmd.Env, cmd.Dir = []string{}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of what kills this group
	input, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return nil
	}
	return &guard{cmd, input}
}

func (g *guard) watch(group int) {
	if g != nil {
		fmt.Fprintln(g.input, group)
	}
}

func (g *guard) dismiss() {
	if g != nil {
		_ = g.cmd.Process.Kill() // someone may have killed it already
		_ = g.cmd.Wait()         // says that it was killed
	}
}
