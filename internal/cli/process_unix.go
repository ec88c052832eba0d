//go:build unix

package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// newShellCommand returns a command that runs script in a new session, and therefore in a new process group. Ctrl-C
// does not reach it, and a program that opens /dev/tty fails instead of being suspended by SIGTTIN indefinitely.
func newShellCommand(script string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), "/bin/sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func terminateProcessGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGTERM)
	_ = syscall.Kill(-leader.Pid, syscall.SIGCONT) // A suspended process handles no signal until it is resumed.
}

func killProcessGroup(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }

// hasGroupMembers reports whether any process remains in the group of leader, which must have been waited for.
func hasGroupMembers(leader *os.Process) bool {
	// As PID 1 of a container this process inherits orphans, and an unreaped one still counts as a member.
	for {
		pid, _ := syscall.Wait4(-leader.Pid, nil, syscall.WNOHANG, nil)
		if pid <= 0 {
			return syscall.Kill(-leader.Pid, 0) == nil
		}
	}
}

// watchdogScript tracks the process groups that its standard input lists, and kills the remaining ones at EOF.
const watchdogScript = `trap '' HUP INT TERM
groups=' '
while read -r action id; do
	case $action in
	add) groups="$groups$id " ;;
	remove) groups="${groups%% $id *} ${groups#* $id }" ;;
	esac
done
for id in $groups; do kill -s KILL -- "-$id"; done`

// watchdog is a child process that kills the running commands if this process dies, even by SIGKILL. Otherwise they
// would run concurrently with the redelivery of their messages.
type watchdog struct {
	cmd   *exec.Cmd
	stdin io.WriteCloser
}

func startWatchdog() (*watchdog, error) {
	cmd := newShellCommand(watchdogScript)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &watchdog{cmd: cmd, stdin: stdin}, cmd.Start()
}

// register adds the process group of leader, and returns a function that removes it. Write errors are ignored,
// because commands can run without the watchdog.
func (w *watchdog) register(leader *os.Process) (unregister func()) {
	_, _ = fmt.Fprintln(w.stdin, "add", leader.Pid)
	return func() { _, _ = fmt.Fprintln(w.stdin, "remove", leader.Pid) }
}

func (w *watchdog) close() {
	_ = w.stdin.Close()
	_ = w.cmd.Wait()
}

// exitedBySignal reports whether the shell, or the last program that it ran, was ended by one of signals.
func exitedBySignal(state *os.ProcessState, signals ...syscall.Signal) bool {
	status, _ := state.Sys().(syscall.WaitStatus)
	for _, signal := range signals {
		if status.Signal() == signal || state.ExitCode() == 128+int(signal) {
			return true
		}
	}
	return false
}
