//go:build !linux

package testserver

import (
	"errors"
	"os"
	"os/exec"
)

func isolate(*exec.Cmd) {}

func kill(p *os.Process) { _ = p.Kill() } // it may have exited already

func freeze(*os.Process, bool) error {
	return errors.Join(ErrMissing, errors.New("pausing a server needs Linux"))
}
