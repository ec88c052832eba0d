//go:build long

// Package examples_test runs the Python and Node examples against a real broker.
package examples_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

type language struct{ directory, interpreter, extension string }

func (l language) newCommand(t *testing.T, brokerAddr, program string, args ...string) *exec.Cmd {
	t.Helper()
	scriptPath := filepath.Join(l.directory, program+l.extension)
	cmd := exec.CommandContext(t.Context(), l.interpreter, append([]string{scriptPath}, args...)...)
	cmd.Env = append(os.Environ(), "LEAT_ADDR="+brokerAddr)
	cmd.Stderr = t.Output()
	return cmd
}

func TestWorkerConsumesFromOtherLanguageAcrossRestarts(t *testing.T) {
	prepare := exec.CommandContext(t.Context(), "../scripts/prepare-examples")
	prepare.Stderr = t.Output()
	pythonPath, err := prepare.Output()
	require.NoError(t, err, "scripts/prepare-examples")
	python := language{directory: "python", interpreter: strings.TrimSpace(string(pythonPath)), extension: ".py"}
	node := language{directory: "node", interpreter: "node", extension: ".js"}
	for producer, worker := range map[language]language{python: node, node: python} {
		t.Run(producer.directory+" to "+worker.directory, func(t *testing.T) {
			t.Parallel()
			exchangeMessages(t, producer, worker)
		})
	}
}

func exchangeMessages(t *testing.T, producer, worker language) {
	t.Helper()
	broker := brokertest.StartProcess(t)
	outputFile, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	defer outputFile.Close()
	workerCmd := worker.newCommand(t, broker.Addr, "worker", "orders", "billing")
	workerCmd.Stdout = outputFile
	require.NoError(t, workerCmd.Start())
	t.Cleanup(func() { _ = workerCmd.Wait() })

	var expectedLines []string
	for _, phase := range []string{"start", "drain", "crash"} {
		if phase == "drain" {
			broker.Terminate()
		}
		if phase != "start" {
			broker.Restart()
		}
		var lines []string
		for i := range 1234 {
			lines = append(lines, fmt.Sprintf("Bestellung für 注文 %s.%d", phase, i))
		}
		expectedLines = append(expectedLines, lines...)
		producerCmd := producer.newCommand(t, broker.Addr, "producer", "orders")
		producerCmd.Stdin = strings.NewReader(strings.Join(lines, "\n"))
		require.NoError(t, producerCmd.Run())
		wait.UntilEqual(t, len(expectedLines), func() int {
			response, _ := broker.GetGroup(t.Context(), &leatv1.GetGroupRequest{Topic: "orders", Group: "billing"})
			return int(response.GetGroup().GetStats().GetAcked())
		}, "acked count after the %s", phase)
	}

	output, err := os.ReadFile(outputFile.Name())
	require.NoError(t, err)
	actualLines := strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
	slices.Sort(actualLines)
	slices.Sort(expectedLines)
	require.Equal(t, expectedLines, actualLines)
}
