package brokertest

import "syscall"

// processAttributes makes the kernel kill the broker when the test binary exits. A test that panics
// or times out runs no cleanup.
var processAttributes = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
