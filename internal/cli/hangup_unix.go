//go:build unix

package cli

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// pollHangup reports whether file is a pipe without a reader, a closed socket or a disconnected terminal.
// If wait is true, it blocks until that is the case, or returns false if file cannot be polled.
func pollHangup(file *os.File, wait bool) bool {
	timeoutMs := 0
	if wait {
		timeoutMs = -1
	}
	// POSIX reports POLLHUP for any event mask, but macOS ignores a descriptor whose mask is empty.
	descriptors := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLHUP}}
	for {
		_, err := unix.Poll(descriptors, timeoutMs)
		if !errors.Is(err, unix.EINTR) {
			return err == nil && descriptors[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
		}
	}
}
