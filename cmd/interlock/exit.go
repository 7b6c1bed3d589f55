package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/interlock-go/interlock"
	"github.com/interlock-go/interlock/cmd/interlock/internal/job"
)

// Exit codes, from sysexits.h and the shell.
const (
	exitFailed      = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitLost        = 75
	exitDenied      = 77
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignalled   = 128 // plus the signal's number
)

// An exitError chooses the exit code. With an empty message, nothing is printed.
type exitError struct {
	code    int
	message string
}

func (e exitError) Error() string { return e.message }

func usageError(cmd *cobra.Command, format string, args ...any) error {
	problem := strings.TrimSpace(fmt.Sprintf(format, args...))
	return exitError{exitUsage, fmt.Sprintf("%s\nSee '%s --help'.", problem, cmd.CommandPath())}
}

// typedLogin finds a URL that was typed in the wrong place, and so gets quoted.
var typedLogin = regexp.MustCompile(`(\w://[^\s:]*:)[^\n]*@`)

// outcome returns the exit code for err, and what to tell the user.
func outcome(err error) (code int, message string) {
	if message = err.Error(); message != "" {
		message = typedLogin.ReplaceAllString(strings.TrimPrefix(message, "interlock: "), "${1}xxxxx@")
		message = "interlock: " + printableLines(message)
	}
	return exitCode(err), message
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	_, notStarted := errors.AsType[*job.StartError](err)
	switch {
	case notStarted && (errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist)):
		return exitNotFound
	case notStarted:
		return exitCannotRun
	case errors.Is(err, interlock.ErrLost):
		return exitLost
	case errors.Is(err, interlock.ErrDenied):
		return exitDenied
	case errors.Is(err, interlock.ErrConfig), errors.Is(err, interlock.ErrInvalidKey), errors.Is(err, interlock.ErrUnsupported):
		return exitUsage
	case errors.Is(err, interlock.ErrUnavailable):
		return exitUnavailable
	}
	return exitFailed
}
