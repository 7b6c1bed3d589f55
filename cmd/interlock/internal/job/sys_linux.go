package job

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// ownProgram is right even after an upgrade has replaced the file.
func ownProgram() string { return "/proc/self/exe" }

// processesWith finds the processes whose environment has setting.
func processesWith(setting string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ") // only a bad pattern fails
	for _, path := range paths {
		environ, _ := os.ReadFile(path) // another user's is unreadable, and out of reach anyway
		pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if err == nil && slices.Contains(strings.Split(string(environ), "\x00"), setting) {
			pids = append(pids, pid)
		}
	}
	return pids
}
