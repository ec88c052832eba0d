package cli

import (
	"context"
	"os/exec"
	"time"
)

const (
	// killTimeout is the time between SIGTERM and SIGKILL.
	killTimeout = 5 * time.Second
	// groupPollInterval is the period of the check for an empty process group, for which no system call waits.
	groupPollInterval = 10 * time.Millisecond
)

// waitForProcessGroup waits for the started command cmd, and ensures that no process of its group remains.
//
// The group receives SIGTERM when ctx is canceled, or exitGracePeriod after cmd has exited. It receives SIGKILL
// killTimeout later, or when killCtx is canceled. terminated reports whether ctx was canceled before cmd exited.
func waitForProcessGroup(ctx, killCtx context.Context, cmd *exec.Cmd) (terminated bool) {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The caller reads cmd.ProcessState.
	}()
	waitUntilEmpty := func(ctx context.Context, timeout time.Duration) bool {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		select {
		case <-exited:
		case <-ctx.Done():
			return false
		}
		for hasGroupMembers(cmd.Process) {
			if ctx.Err() != nil {
				return false
			}
			time.Sleep(groupPollInterval)
		}
		return true
	}

	select {
	case <-exited:
		if waitUntilEmpty(ctx, exitGracePeriod) {
			return false
		}
	case <-ctx.Done():
		terminated = true
	}
	terminateProcessGroup(cmd.Process)
	if !waitUntilEmpty(killCtx, killTimeout) {
		killProcessGroup(cmd.Process)
	}
	<-exited
	return terminated
}
