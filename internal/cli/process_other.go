//go:build !unix

package cli

import (
	"context"
	"os"
	"os/exec"
	"syscall"
)

// This platform has no process groups or signals, so these functions act on the shell alone.

func newShellCommand(script string) *exec.Cmd {
	return exec.CommandContext(context.Background(), "sh", "-c", script)
}

func terminateProcessGroup(leader *os.Process) { _ = leader.Kill() }

func killProcessGroup(leader *os.Process) { _ = leader.Kill() }

func hasGroupMembers(*os.Process) bool { return false }

func exitedBySignal(*os.ProcessState, ...syscall.Signal) bool { return false }

type watchdog struct{}

func startWatchdog() (*watchdog, error) { return &watchdog{}, nil }

func (*watchdog) register(*os.Process) (unregister func()) { return func() {} }

func (*watchdog) close() {}
