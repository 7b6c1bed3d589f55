// Package job runs a command so that it cannot outlive the lock it runs under,
// while it keeps the streams, the terminal and the signals that it would have had.
package job

import (
	"errors"
	"os"
	"os/exec"
	"time"
)

// A Job is a command and everything that the command starts.
type Job struct {
	cmd *exec.Cmd

	// Margin is how long the job may still run after Err last returned nil.
	Margin time.Duration
	// Err reports whether the job has lost its right to run. Unlike a context,
	// it must be right straight after a pause.
	Err func() error
	// Ready is called once Run is catching signals, before the command starts.
	// An error from it is Run's.
	Ready func() error
}

// A StartError means that the command could not be run.
type StartError struct{ Err error }

func (e *StartError) Error() string { return e.Err.Error() }
func (e *StartError) Unwrap() error { return e.Err }

// New looks up the program of argv as a shell would.
func New(argv []string) (*Job, error) {
	path, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // a PATH with "." in it is the user's choice
		return nil, &StartError{err}
	}
	return &Job{cmd: &exec.Cmd{
		Path: path, Args: argv, Env: os.Environ(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}}, nil
}

// Setenv sets a variable for the command.
func (j *Job) Setenv(name, value string) { j.cmd.Env = append(j.cmd.Env, name+"="+value) }
