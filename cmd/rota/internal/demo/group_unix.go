//go:build unix

package demo

import "syscall"

// ownGroup keeps signals for the demo's process group from a child, which must
// live to tidy up.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
