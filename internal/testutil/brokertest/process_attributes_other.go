//go:build unix && !linux

package brokertest

import "syscall"

var processAttributes *syscall.SysProcAttr
