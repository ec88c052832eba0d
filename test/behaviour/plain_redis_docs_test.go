package behaviour

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	shellStep    = regexp.MustCompile(`(?m)^\$ (.*)\n((?:[^$\n].*\n)*)`)
)

// Each command runs unmodified against this test's Redis and broker. Its output is compared if the page shows any.
func TestPlainRedisGuideCommandsSucceed(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/plain-redis.md")
	require.NoError(t, err)
	blocks := consoleBlock.FindAllStringSubmatch(string(page), -1)
	require.Greater(t, len(blocks), 10)

	redis := redistest.Start(t, redistest.Options{})
	serve := strings.NewReplacer("$ leat ", "", "redis://127.0.0.1:6379", redis.URL(), "'", "", "&", "").
		Replace(blocks[0][1])
	require.Contains(t, serve, redis.URL())
	broker := brokertest.StartProcess(t, strings.Fields(serve)...)
	prelude := fmt.Sprintf(
		`leat() { LEAT_ADDR=%q exec %q "$@"; }; `+
			`cli=$(command -v redis-cli); redis-cli() { "$cli" -e --no-raw -u %q "$@"; }; `,
		broker.Addr,
		brokertest.BuildBinary(t),
		redis.URL())

	for _, block := range blocks[1:] {
		var background []func()
		for _, step := range shellStep.FindAllStringSubmatch(block[1], -1) {
			command, isBackground := strings.CutSuffix(step[1], " &")
			stderrReader, waitForStep := startStep(t, prelude, command, step[2])
			if !isBackground {
				waitForStep()
				continue
			}
			_, err := stderrReader.ReadString('\n') // The command prints a line once it has subscribed.
			require.NoError(t, err, command)
			background = append(background, waitForStep)
		}
		for _, waitForStep := range background {
			waitForStep()
		}
	}
}

// startStep starts command. It returns its stderr, and a function that waits for it to succeed and compares its
// stdout with expected, unless expected is empty.
func startStep(t *testing.T, prelude, command, expected string) (*bufio.Reader, func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	t.Cleanup(cancel)
	var output strings.Builder
	shell := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", prelude+command)
	shell.Stdout = &output
	stderr, err := shell.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())
	stderrReader := bufio.NewReader(stderr)
	return stderrReader, func() {
		t.Helper()
		stderrText, _ := io.ReadAll(stderrReader)
		require.NoError(t, shell.Wait(), "%s\n%s", command, stderrText)
		if expected != "" {
			require.Equal(t, expected, output.String(), command)
		}
	}
}
