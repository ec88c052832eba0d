package cli

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/leatmq/leat/client"
)

const (
	// exitStatusReject is EX_DATAERR of sysexits.h: the input is invalid.
	exitStatusReject = 65
	// A shell exits with these statuses when a program is not executable or does not exist.
	exitStatusNotExecutable = 126
	exitStatusNotFound      = 127

	// maxReasonBytes is how much of the end of a failed command's standard error is stored as the reason.
	maxReasonBytes = 1 << 10
	// maxVariableBytes is below Linux's limit of 128 KiB for one environment variable.
	maxVariableBytes = 100 << 10
	// sharedSignalWindow is how much later than a command this process may receive a signal that was sent to both.
	sharedSignalWindow = time.Second
)

// commandRunner runs the --exec command for each message.
type commandRunner struct {
	*session
	script   string
	monitor  *streamMonitor
	watchdog *watchdog
}

// commandResult describes one run of the command.
type commandResult struct {
	state      *os.ProcessState
	stderrTail tailBuffer
	// terminated reports that leat sent the command SIGTERM or SIGKILL.
	terminated bool
	// outputLost reports that some of the command's standard output could not be written.
	outputLost bool
}

// handleMessage is a client.Handler that runs the command and settles the message by its exit status.
func (r *commandRunner) handleMessage(ctx context.Context, message *client.Message) error {
	variables, err := r.buildVariables(message)
	if err != nil {
		r.printNotice("leat: message %s is rejected: %v", message.ID, err)
		return client.Reject(err)
	}
	input := message.Data
	if r.jsonOutput {
		input, err = appendJSONLine(nil, newRecord(message))
		if err != nil {
			return err
		}
	}
	result, err := r.runCommand(ctx, variables, input)
	if err != nil {
		r.monitor.stop(fmt.Errorf("--exec: %w", err))
		return client.Release()
	}
	if r.wasInterrupted(result) {
		return client.Release()
	}
	r.monitor.processedCount.Add(1)

	reason := result.state.String() + ": " + strings.TrimSpace(string(result.stderrTail))
	failure := errors.New(strings.TrimSuffix(reason, ": "))
	switch result.state.ExitCode() {
	case 0:
		return nil
	case exitStatusNotExecutable, exitStatusNotFound:
		// Continuing would turn every message of the topic into a dead letter.
		r.monitor.stop(newUsageError("--exec could not run its program: %w", failure))
		return client.Release()
	case exitStatusReject:
		r.printNotice("leat: message %s is rejected: %s", message.ID, result.state)
		return client.Reject(failure)
	default:
		r.printNotice("leat: message %s failed attempt %d: %s", message.ID, message.Attempt, result.state)
		return failure
	}
}

// wasInterrupted reports whether the command did not complete for a reason unrelated to its message, which must
// therefore not count as an attempt.
func (r *commandRunner) wasInterrupted(result *commandResult) bool {
	switch {
	case result.outputLost:
		return true
	case result.state.Success():
		return false
	case result.terminated:
		return true
	case r.stdout.terminal && pollHangup(r.stdout.file, false):
		r.monitor.abort(errors.New("the terminal of standard output is closed"))
		return true
	case exitedBySignal(result.state, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP):
		// A service manager such as systemd signals every process of the service, in no fixed order.
		select {
		case <-r.ctx.Done():
			return true
		case <-time.After(sharedSignalWindow):
		}
	}
	return false
}

// runCommand runs the command with input on its standard input, and terminates it if ctx is canceled. It returns
// an error only if the command could not be started.
func (r *commandRunner) runCommand(ctx context.Context, variables []string, input []byte) (*commandResult, error) {
	ctx, terminate := context.WithCancel(ctx)
	defer terminate()
	defer context.AfterFunc(r.monitor.terminateCtx, terminate)()

	result := &commandResult{}
	cmd := newShellCommand(r.script)
	cmd.Env = append(os.Environ(), variables...)

	// A failure of standard error stops leat through r.stderr, but does not affect this command's result.
	stderrRelay, err := startRelay(io.MultiWriter(&result.stderrTail, r.stderr), func() {})
	if err != nil {
		return nil, err
	}
	defer stderrRelay.close()
	cmd.Stderr = stderrRelay.writeEnd

	// A terminal is passed directly, so that programs use line buffering and colors.
	cmd.Stdout = r.stdout.file
	if !r.stdout.terminal {
		stdoutRelay, err := startRelay(r.stdout, terminate)
		if err != nil {
			return nil, err
		}
		defer func() {
			stdoutRelay.close()
			result.outputLost = stdoutRelay.writeErr != nil
		}()
		cmd.Stdout = stdoutRelay.writeEnd
	}

	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	unregister := r.watchdog.register(cmd.Process)
	defer unregister()
	go func() {
		// The command need not read its input: cmd.Wait closes the pipe, which ends a blocked write.
		_, _ = stdin.Write(input)
		_ = stdin.Close()
	}()
	result.terminated = waitForProcessGroup(ctx, r.monitor.killCtx, cmd)
	result.state = cmd.ProcessState
	return result, nil
}

// buildVariables returns the environment variables that describe message.
func (r *commandRunner) buildVariables(message *client.Message) ([]string, error) {
	variables := []string{
		"LEAT_MESSAGE_TOPIC=" + r.args[0],
		"LEAT_MESSAGE_GROUP=" + r.args[1],
		"LEAT_MESSAGE_ID=" + message.ID,
		"LEAT_MESSAGE_ATTEMPT=" + strconv.Itoa(message.Attempt),
	}
	if r.jsonOutput {
		return variables, nil // The key and the attributes are on standard input.
	}
	attributes, err := json.Marshal(message.Attributes, jsonOutputOptions)
	switch {
	case err != nil:
		return nil, err
	case strings.ContainsRune(message.Key, 0):
		return nil, errors.New("LEAT_MESSAGE_KEY cannot contain the key's NUL character: use --exec with --json")
	case len(attributes) > maxVariableBytes:
		return nil, fmt.Errorf("LEAT_MESSAGE_ATTRIBUTES must be at most %d bytes, got %d: use --exec with --json",
			maxVariableBytes, len(attributes))
	}
	return append(variables, "LEAT_MESSAGE_KEY="+message.Key, "LEAT_MESSAGE_ATTRIBUTES="+string(attributes)), nil
}

// tailBuffer is an io.Writer that keeps the last maxReasonBytes bytes.
type tailBuffer []byte

func (b *tailBuffer) Write(data []byte) (int, error) {
	*b = append(*b, data...)
	*b = (*b)[max(0, len(*b)-maxReasonBytes):]
	return len(data), nil
}
