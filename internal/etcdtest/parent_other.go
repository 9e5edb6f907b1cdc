//go:build !linux

package etcdtest

import "os/exec"

// DieWithParent does nothing here: only Linux can tie a child's life to its parent's.
func DieWithParent(*exec.Cmd) {}
