//go:build unix

package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
)

const (
	// hangScript reports that it runs, and then blocks in a child process. It reads its input first, because leat
	// writes the input only after it has registered the command with the watchdog.
	hangScript = "cat >/dev/null; sleep 300 & echo started >&3; wait"
	// ignoreTermScript is hangScript in processes that ignore SIGTERM.
	ignoreTermScript = "trap '' TERM; " + hangScript
)

// largePayload does not fit in a pipe, so that writing it blocks until it is read.
var largePayload = strings.Repeat("x", 512<<10)

// commandFixture is one leat process that reads topic "t", as group "g" if it subscribes.
type commandFixture struct {
	t      *testing.T
	broker *leattest.Broker
	cmd    *exec.Cmd
	// stdout reads the process's standard output, unless the test replaces cmd.Stdout.
	stdout *os.File
	// events reads the pipe that the process and all its descendants inherit as file descriptor 3.
	events *bufio.Reader
	// childFiles are the parent's copies of the process's files, which start closes.
	childFiles []*os.File
}

// newCommandFixture starts a broker, publishes payloads, and prepares the command without starting it.
func newCommandFixture(t *testing.T, payloads []string, args ...string) *commandFixture {
	t.Helper()
	binary := brokertest.BuildBinary(t)
	f := &commandFixture{t: t, broker: leattest.Start(t)}
	request := &leatv1.PublishRequest{Topic: "t"}
	for _, payload := range payloads {
		request.Messages = append(request.Messages, &leatv1.Message{Text: payload})
	}
	_, err := f.broker.Publish(t.Context(), request)
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	t.Cleanup(cancel)
	f.cmd = exec.CommandContext(ctx, binary, append(args, "--addr", f.broker.Addr)...)
	f.cmd.Dir = t.TempDir()
	f.cmd.Stderr = t.Output()
	f.cmd.WaitDelay = wait.Timeout
	f.stdout, f.cmd.Stdout = f.createPipe()
	eventReader, eventWriter := f.createPipe()
	f.events = bufio.NewReader(eventReader)
	f.cmd.ExtraFiles = []*os.File{eventWriter}
	return f
}

// newExecFixture is newCommandFixture for subscribe --exec script.
func newExecFixture(t *testing.T, payloads []string, script string, args ...string) *commandFixture {
	t.Helper()
	return newCommandFixture(t, payloads, append([]string{"subscribe", "t", "g", "--exec", script}, args...)...)
}

func (f *commandFixture) createPipe() (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	require.NoError(f.t, err)
	require.NoError(f.t, reader.SetReadDeadline(time.Now().Add(wait.Timeout)))
	f.t.Cleanup(func() { _ = reader.Close() })
	f.childFiles = append(f.childFiles, writer)
	return reader, writer
}

func (f *commandFixture) start() {
	require.NoError(f.t, f.cmd.Start())
	for _, file := range f.childFiles {
		require.NoError(f.t, file.Close())
	}
}

func (f *commandFixture) sendSignal(signal syscall.Signal) {
	require.NoError(f.t, f.cmd.Process.Signal(signal))
}

// readEvent returns the next line that a command wrote to file descriptor 3.
func (f *commandFixture) readEvent() string {
	line, err := f.events.ReadString('\n')
	require.NoError(f.t, err)
	return strings.TrimSpace(line)
}

// waitForOutput reads one byte of standard output.
func (f *commandFixture) waitForOutput() {
	_, err := f.stdout.Read(make([]byte, 1))
	require.NoError(f.t, err)
}

// requireExit waits until the process has exited with expectedCode, and none of its descendants is running.
func (f *commandFixture) requireExit(expectedCode int) {
	f.t.Helper()
	err := f.cmd.Wait()
	require.Equal(f.t, expectedCode, f.cmd.ProcessState.ExitCode(), "%v", err)
	_, err = io.ReadAll(f.events)
	require.NoError(f.t, err, "a child process is still running")
}

func (f *commandFixture) getGroupStats() *leatv1.GroupStats {
	response, err := f.broker.GetGroup(f.t.Context(), &leatv1.GetGroupRequest{Topic: "t", Group: "g"})
	require.NoError(f.t, err)
	return response.GetGroup().GetStats()
}

// requireRedelivery checks that expectedCount messages are available, all at their first attempt.
func (f *commandFixture) requireRedelivery(expectedCount int) {
	f.t.Helper()
	for expectedCount > 0 {
		response, err := f.broker.Pull(f.t.Context(), &leatv1.PullRequest{
			Topic: "t", Group: "g", MaxMessages: 1000, Wait: durationpb.New(wait.Timeout),
		})
		require.NoError(f.t, err)
		require.NotEmpty(f.t, response.GetDeliveries())
		for _, delivery := range response.GetDeliveries() {
			require.EqualValues(f.t, 1, delivery.GetAttempt())
			expectedCount--
		}
	}
	assert.Zero(f.t, expectedCount)
	assert.Zero(f.t, f.getGroupStats().GetRetried())
	assert.Zero(f.t, f.getGroupStats().GetDead())
}

func TestSubscribeReleasesMessagesIfPipeIsAlreadyClosed(t *testing.T) {
	t.Parallel()
	f := newCommandFixture(t, []string{"a", "b"}, "subscribe", "t", "g")
	require.NoError(t, f.stdout.Close())
	f.start()
	f.requireExit(141)
	f.requireRedelivery(2)
}

func TestSubscribeExecStopsWhenReaderExits(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"default SIGPIPE": "cat",
		"ignored SIGPIPE": "trap '' PIPE; cat || exit 1",
		"endless output":  "yes",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newExecFixture(t, []string{largePayload, largePayload, largePayload}, script, "-c", "2")
			f.start()
			f.waitForOutput()
			require.NoError(t, f.stdout.Close())
			f.requireExit(141)
			f.requireRedelivery(3)
		})
	}
}

func TestSubscribeExecKillsSilentCommandWhenReaderExits(t *testing.T) {
	t.Parallel()
	f := newExecFixture(t, []string{"a", "b"}, ignoreTermScript)
	f.start()
	f.readEvent()
	require.NoError(t, f.stdout.Close())
	f.requireExit(141)
	f.requireRedelivery(2)
}

func TestSubscribeExecStopsWhenStandardErrorIsClosed(t *testing.T) {
	t.Parallel()
	f := newExecFixture(t, []string{"a", "b"}, "echo diagnostic >&2; "+hangScript)
	stderrReader, stderrWriter := f.createPipe()
	require.NoError(t, stderrReader.Close())
	f.cmd.Stderr = stderrWriter
	f.start()
	f.requireExit(141)
	f.requireRedelivery(2)
}

func TestStreamingCommandsStopWhenIdleAndReaderExits(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"tail t", "subscribe t g", "subscribe t g --exec cat"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			f := newCommandFixture(t, []string{"a"}, strings.Fields(line)...)
			f.start()
			f.waitForOutput()
			require.NoError(t, f.stdout.Close())
			f.requireExit(141)
		})
	}
}

func TestStreamingCommandsSucceedIfReaderExitsAfterMaxMessages(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"tail t -n 1", "subscribe t g -n 1"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			f := newCommandFixture(t, []string{"a"}, strings.Fields(line)...)
			f.start()
			f.waitForOutput()
			require.NoError(t, f.stdout.Close())
			f.requireExit(0)
		})
	}
}

func TestStreamingCommandsStopWhenWriteFails(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"tail t", "subscribe t g", "subscribe t g --exec cat"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			f := newCommandFixture(t, []string{"a", "b"}, strings.Fields(line)...)
			// Every write to a read-only file fails, as it does on a full disk.
			readOnlyFile, err := os.OpenFile(filepath.Join(t.TempDir(), "output"), os.O_CREATE|os.O_RDONLY, 0o600)
			require.NoError(t, err)
			defer readOnlyFile.Close()
			f.cmd.Stdout = readOnlyFile
			f.start()
			f.requireExit(1)
			f.requireRedelivery(2)
		})
	}
}

func TestStreamingCommandsStopOnSignalWhileOutputIsBlocked(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"tail t", "subscribe t g", "subscribe t g --exec cat"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			f := newCommandFixture(t, []string{largePayload, "b"}, strings.Fields(line)...)
			f.cmd.Stderr = f.cmd.Stdout // The final error message blocks too.
			f.start()
			f.waitForOutput()
			f.sendSignal(syscall.SIGTERM)
			f.requireExit(130)
			f.requireRedelivery(2)
		})
	}
}

func TestSubscribeExecKillsCommandsOnSecondSignal(t *testing.T) {
	t.Parallel()
	f := newExecFixture(t, []string{"a", "b", "c"}, ignoreTermScript, "-c", "2")
	f.start()
	f.readEvent()
	f.readEvent()
	// The signals differ, because the kernel may merge two identical ones.
	f.sendSignal(syscall.SIGINT)
	f.sendSignal(syscall.SIGTERM)
	f.requireExit(130)
	f.requireRedelivery(3)
}

func TestSubscribeExecTerminatesCommandsOnHangup(t *testing.T) {
	t.Parallel()
	// A child inherits an ignored signal, as under nohup, but not a handler.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	f := newExecFixture(t, []string{"a", "b"}, hangScript)
	f.start()
	f.readEvent()
	f.sendSignal(syscall.SIGHUP)
	f.requireExit(130)
	f.requireRedelivery(2)
}

func TestSubscribeExecLeavesNoCommandAfterSIGKILL(t *testing.T) {
	t.Parallel()
	// The first command exits, so the watchdog also processes a removal.
	script := fmt.Sprintf(`[ "$(cat)" = quick ] || { %s; }`, ignoreTermScript)
	f := newExecFixture(t, []string{"slow", "quick", "slow"}, script, "-c", "2")
	f.start()
	f.readEvent()
	f.readEvent()
	f.sendSignal(syscall.SIGKILL)
	f.requireExit(-1)
}

func TestSubscribeExecReleasesMessageIfSignalAlsoReachesCommand(t *testing.T) {
	t.Parallel()
	f := newExecFixture(t, []string{"a", "b"}, "echo $$ >&3; exec sleep 300")
	f.start()
	commandPID, err := strconv.Atoi(f.readEvent())
	require.NoError(t, err)
	f.sendSignal(syscall.SIGTERM)
	require.NoError(t, syscall.Kill(commandPID, syscall.SIGTERM))
	f.requireExit(0)
	f.requireRedelivery(2)
}

func TestSubscribeExecKillsCommandWhenDeliveryIsLost(t *testing.T) {
	t.Parallel()
	f := newExecFixture(t, []string{"a"}, ignoreTermScript)
	f.start()
	f.readEvent()
	_, err := f.broker.DeleteGroup(t.Context(), &leatv1.DeleteGroupRequest{Topic: "t", Group: "g"})
	require.NoError(t, err)
	f.requireExit(4)
}

func TestSubscribeExecTerminatesBackgroundProcesses(t *testing.T) {
	t.Parallel()
	// The command does not read its input, which is larger than a pipe.
	f := newExecFixture(t, []string{largePayload}, "sleep 300 &", "-n", "1")
	f.start()
	f.requireExit(0)
	assert.EqualValues(t, 1, f.getGroupStats().GetAcked())
}

func TestSubscribeExecWritesAllOutputOfExitedCommand(t *testing.T) {
	t.Parallel()
	// The output exceeds one pipe, and the reader is slow, so some of it is still buffered when the command exits.
	const byteCount = 100 << 10
	f := newExecFixture(t, []string{largePayload[:byteCount]}, "cat", "-n", "1")
	f.start()
	output, err := io.ReadAll(iotest.OneByteReader(f.stdout))
	require.NoError(t, err)
	assert.Len(t, output, byteCount)
	f.requireExit(0)
}

func TestSubscribeExecFailsCommandThatReadsTerminal(t *testing.T) {
	t.Parallel()
	f := newExecFixture(t, []string{"a"}, "cat /dev/tty", "-n", "1")
	terminal, err := pty.Start(f.cmd)
	require.NoError(t, err)
	defer terminal.Close()
	require.NoError(t, f.cmd.Wait())
	assert.EqualValues(t, 1, f.getGroupStats().GetRetried())
}

func TestPublishWholeStopsOnSignalWhileReadingInput(t *testing.T) {
	t.Parallel()
	f := newCommandFixture(t, []string{"a"}, "publish", "t", "--whole")
	stdin, err := f.cmd.StdinPipe()
	require.NoError(t, err)
	f.start()
	_, err = io.WriteString(stdin, largePayload) // This returns only after the command has started to read.
	require.NoError(t, err)
	f.sendSignal(syscall.SIGINT)
	f.requireExit(130)
}
