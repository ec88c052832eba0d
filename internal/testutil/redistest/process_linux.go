package redistest

import "syscall"

// newProcessAttributes makes the kernel kill a server when the test process exits.
func newProcessAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
