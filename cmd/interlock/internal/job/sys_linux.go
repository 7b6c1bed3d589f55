package job

import "syscall"

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// ownProgram is right even after an upgrade has replaced the file.
func ownProgram() string { return "/proc/self/exe" }
