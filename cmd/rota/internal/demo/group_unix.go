//go:build unix

package demo

import "syscall"

// ownGroup stops signals for the demo's process group from reaching a child, which must survive
// them to clean up.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
