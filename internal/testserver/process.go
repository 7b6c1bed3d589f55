// Package testserver starts real servers for tests and benchmarks, on free
// loopback ports and in temporary folders.
package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const startTimeout = 2 * time.Minute

// A Process is one server. It dies with the program that started it, where the
// system allows. Its methods are for one goroutine at a time.
type Process struct {
	Dir  string // its own folder; Close removes it
	Addr string // where clients connect

	// Command builds the command line, afresh for each start.
	Command func() *exec.Cmd
	// Ready succeeds once the server takes clients. If nil, Start does not wait.
	Ready func(context.Context) error

	cmd    *exec.Cmd
	exited chan struct{}
}

// NewProcess reserves a folder and an address. Set Command, then call Start.
func NewProcess(name string) (*Process, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "interlock-"+name+"-")
	if err != nil {
		return nil, err
	}
	return &Process{Dir: dir, Addr: addr}, nil
}

// Start runs the server, with whatever data its folder holds, and waits until it is ready.
func (p *Process) Start() error {
	if err := p.Launch(); err != nil {
		return err
	}
	return p.AwaitReady()
}

// Launch is Start without the wait, for members that need each other to be ready.
func (p *Process) Launch() error {
	log, err := os.OpenFile(p.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.Command()
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Dir, log, log
	isolate(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // servers end by being killed
		close(exited)
	}()
	return nil
}

// AwaitReady waits for Ready to succeed. Otherwise it kills the server, and the
// error has the end of its log.
func (p *Process) AwaitReady() error {
	if p.Ready == nil {
		return nil
	}
	for deadline := time.Now().Add(startTimeout); ; {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		err := p.Ready(ctx)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
		case <-time.After(20 * time.Millisecond):
			if time.Now().Before(deadline) {
				continue
			}
		}
		p.Kill()
		return fmt.Errorf("server at %s did not start: %w\n%s", p.Addr, err, p.Log())
	}
}

// Kill ends the server as a crash would, and keeps its data.
func (p *Process) Kill() {
	if p.running() {
		kill(p.cmd.Process)
		<-p.exited
	}
}

// Restart kills the server and starts it again.
func (p *Process) Restart() error {
	p.Kill()
	return p.Start()
}

// Pause freezes the server, with its connections open, until Resume.
func (p *Process) Pause() error { return p.freeze(true) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.freeze(false) }

func (p *Process) freeze(frozen bool) error {
	if !p.running() {
		return errors.New("the server is not running")
	}
	return freeze(p.cmd.Process, frozen)
}

// Close kills the server and removes its folder.
func (p *Process) Close() error {
	p.Kill()
	return os.RemoveAll(p.Dir)
}

// Log returns the end of what the server printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath()) // no log reads as an empty one
	return string(text[max(0, len(text)-4096):])
}

func (p *Process) logPath() string { return filepath.Join(p.Dir, "output.log") }

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}
