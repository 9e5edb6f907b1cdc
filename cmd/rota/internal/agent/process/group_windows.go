package process

import (
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a job object, whose processes Windows ends when its last handle closes.
type group struct{ handle windows.Handle }

func newGroup() (*group, error) {
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{handle}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(handle, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// start misses a child that the command starts before it has been assigned.
func (g *group) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		return err
	}
	// This fails for a command that has already ended, and Wait then reports its status.
	_ = cmd.Process.WithHandle(func(process uintptr) {
		if windows.AssignProcessToJobObject(g.handle, windows.Handle(process)) != nil {
			_ = windows.TerminateProcess(windows.Handle(process), 1)
		}
	})
	return nil
}

func (g *group) terminate(command *os.Process) {
	_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(command.Pid))
}

func (g *group) kill(*os.Process) { _ = windows.TerminateJobObject(g.handle, 1) }

func (g *group) close() { _ = windows.CloseHandle(g.handle) }
