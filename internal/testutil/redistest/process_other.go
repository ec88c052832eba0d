//go:build !linux

package redistest

import "syscall"

func newProcessAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
