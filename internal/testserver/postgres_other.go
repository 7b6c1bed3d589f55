//go:build !unix

package testserver

import "os/exec"

func runAsNobody(*exec.Cmd) {}
