//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"syscall"
)

// A process is a worker, as the run sees it. It keeps its name and its network
// when it is killed and started again.
type process struct {
	*Referee
	url, bug string

	cmd    *exec.Cmd
	served chan struct{}
	stop   chan struct{}
}

func (p *process) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), urlVariable+"="+p.url, bugVariable+"="+p.bug)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	stop, served := make(chan struct{}), make(chan struct{})
	referee, server := *p.Referee, rpc.NewServer()
	referee.end = stop
	if err := errors.Join(inErr, outErr, server.Register(&referee), cmd.Start()); err != nil {
		return err
	}
	p.cmd, p.stop, p.served = cmd, stop, served
	go func() {
		defer close(served)
		server.ServeConn(pipe{out, in})
	}()
	return nil
}

// finish asks the worker to stop, and waits until it has and all that it said is recorded.
func (p *process) finish() error {
	if p.cmd == nil {
		return nil
	}
	close(p.stop)
	<-p.served
	cmd := p.cmd
	p.cmd = nil
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return nil
}

func (p *process) kill() {
	if p.cmd == nil {
		return
	}
	_ = p.cmd.Process.Kill() // it may have died, which finish tells
	exit, _ := errors.AsType[*exec.ExitError](p.finish())
	if exit == nil || exit.Exited() {
		p.history.mu.Lock()
		defer p.history.mu.Unlock()
		p.history.problems = append(p.history.problems, p.name+" had exited by itself")
	}
}
