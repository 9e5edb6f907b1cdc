package demo

import "syscall"

// ownGroup keeps Ctrl-C from a child, which must live to tidy up.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
