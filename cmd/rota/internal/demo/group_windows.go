package demo

import "syscall"

// ownGroup stops Ctrl-C from reaching a child, which must survive it to clean up.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
