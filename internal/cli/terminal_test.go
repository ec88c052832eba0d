//go:build unix

package cli_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/leattest"
)

// runOnTerminal runs leat on a pseudo-terminal, types input, and returns the terminal's output.
func runOnTerminal(t *testing.T, broker *leattest.Broker, input string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), brokertest.BuildBinary(t), append(args, "--addr", broker.Addr)...)
	terminal, err := pty.Start(cmd)
	require.NoError(t, err)
	defer terminal.Close()
	_, _ = terminal.WriteString(input)
	output, _ := io.ReadAll(terminal) // A pseudo-terminal returns EIO instead of EOF.
	_ = cmd.Wait()
	return strings.ReplaceAll(string(output), "\r\n", "\n")
}

func TestTerminalOutputEscapesControlCharacters(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	const controlText = "text\x1b[2J\r\u009b\u202e"
	published, err := broker.Publish(t.Context(), &leatv1.PublishRequest{Topic: "t", Messages: []*leatv1.Message{
		{Text: controlText, Key: controlText, Attributes: map[string]string{controlText: controlText}},
	}})
	require.NoError(t, err)
	pulled, err := broker.Pull(t.Context(), &leatv1.PullRequest{Topic: "t", Group: "g"})
	require.NoError(t, err)
	_, err = broker.Nack(t.Context(), &leatv1.NackRequest{
		Topic: "t", Group: "g", AckTokens: []string{pulled.GetDeliveries()[0].GetAckToken()},
		Action: leatv1.NackAction_NACK_ACTION_REJECT, Reason: controlText,
	})
	require.NoError(t, err)
	for _, line := range []string{
		"tail t -n 1", "tail t -n 1 --json", "subscribe t plain -n 1", "subscribe t json -n 1 --json",
		"message list t", "message get t " + published.GetResults()[0].GetId(),
		"dead list t g", "dead list t g --json", "topic get t --" + controlText, "group release t g " + controlText,
	} {
		output := runOnTerminal(t, broker, "", strings.Split(line, " ")...)
		assert.Contains(t, output, `text\`, "%q", line)
		assert.NotRegexp(t, "[\x1b\r\u009b\u202e]", output, "%q", line)
	}
}

func TestTerminalShowsProgressAndConfirmationPrompt(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	path := filepath.Join(t.TempDir(), "lines")
	require.NoError(t, os.WriteFile(path, []byte("a\nb\n"), 0o600))
	for _, step := range []struct{ input, line, expected string }{
		{"", "publish t --file " + path, "publishing"},
		{"\n", "topic delete t", "which has 2 messages. Continue? [y/N]"},
		{"no\n", "topic delete t", "nothing was changed"},
		{"Y\n", "topic delete t", "deleted topic t"},
	} {
		assert.Contains(t, runOnTerminal(t, broker, step.input, strings.Fields(step.line)...), step.expected)
	}
}
