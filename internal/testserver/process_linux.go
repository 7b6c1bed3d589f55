package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

func isolate(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

func kill(p *os.Process) { _ = signalTree(p.Pid, syscall.SIGKILL) } // it may have exited already

func freeze(p *os.Process, frozen bool) error {
	if frozen {
		return signalTree(p.Pid, syscall.SIGSTOP)
	}
	return signalTree(p.Pid, syscall.SIGCONT)
}

// signalTree signals a process and its descendants. A process group would miss
// PostgreSQL's, which each start a session of their own.
func signalTree(pid int, sig syscall.Signal) error {
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil { // so that it forks no more
		return err
	}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // the thread may have ended
		for field := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(field); err == nil {
				_ = signalTree(child, sig) // and so may the child
			}
		}
	}
	return syscall.Kill(pid, sig)
}
