package job

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// Run runs the job and returns the command's status. If ctx ends first, or this
// process dies, the job's processes are terminated: Windows has no TERM.
func (j *Job) Run(ctx context.Context) (status int, err error) {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the console tells the command itself
	if err := errors.Join(j.Ready(), j.Err()); err != nil {
		return 0, err
	}
	object, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, &StartError{err}
	}
	defer windows.CloseHandle(object)
	if err := j.startIn(object); err != nil {
		return 0, &StartError{err}
	}
	stop := context.AfterFunc(ctx, func() { _ = windows.TerminateJobObject(object, 1) })
	_ = j.cmd.Wait() // the status says it all
	if stop() && j.Err() == nil {
		_ = setLimits(object, 0) // what the command left running may stay
	}
	return j.cmd.ProcessState.ExitCode(), nil
}

// startIn starts the command suspended, so that it has no children before it is
// in the job object.
func (j *Job) startIn(object windows.Handle) error {
	if err := setLimits(object, windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE); err != nil {
		return err
	}
	j.cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if err := j.cmd.Start(); err != nil {
		return err
	}
	var failure error
	err := j.cmd.Process.WithHandle(func(process uintptr) {
		if failure = windows.AssignProcessToJobObject(object, windows.Handle(process)); failure != nil {
			return
		}
		if status, _, _ := resumeProcess.Call(process); status != 0 {
			failure = windows.NTStatus(status)
		}
	})
	if err = errors.Join(err, failure); err != nil {
		_ = j.cmd.Process.Kill() // it never ran
	}
	return err
}

func setLimits(object windows.Handle, flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(object, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return err
}

// ServeGuard does nothing: on Windows the job object ends the job with this process.
func ServeGuard() {}
