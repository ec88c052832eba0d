//go:build long

package topology

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestMakeClusterPrintsWorkingCommandsAndCleansUp(t *testing.T) {
	leat := brokertest.BuildBinary(t)
	dir, dataDir := t.TempDir(), t.TempDir()
	program := filepath.Join(dir, "trycluster")
	require.NoError(t, exec.Command("go", "build", "-o", program, "../../tools/trycluster").Run())
	cluster := exec.Command(program, "-leat", leat,
		"-listen", "unix:a.sock,unix:b.sock", "-http-listen", "127.0.0.1:0,127.0.0.1:0")
	cluster.Dir = dir
	cluster.Env = append(os.Environ(), "TMPDIR="+dataDir)
	cluster.Stderr = t.Output()
	stdout, err := cluster.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cluster.Start())
	t.Cleanup(func() {
		require.NoError(t, cluster.Process.Signal(os.Interrupt))
		require.NoError(t, cluster.Wait())
		remainingFiles, err := os.ReadDir(dataDir)
		require.NoError(t, err)
		require.Empty(t, remainingFiles)
	})

	var commands [][]string
	for lines := bufio.NewScanner(stdout); len(commands) < 3 && lines.Scan(); {
		if command, indented := strings.CutPrefix(lines.Text(), "  "); indented {
			commands = append(commands, strings.Fields(strings.Replace(command, "bin/leat", leat, 1)))
		}
	}
	require.Len(t, commands, 3)
	subscribeCommand, publishCommand, shutdownCommand := commands[0], commands[1], commands[2]
	runUntilSuccess := func(args ...string) (output []byte) {
		wait.Until(t, strings.Join(args, " "), func() bool {
			command := exec.CommandContext(t.Context(), args[0], args[1:]...)
			command.Dir = dir
			output, err = command.Output()
			return err == nil
		})
		return output
	}
	runUntilSuccess(publishCommand...)
	runUntilSuccess(shutdownCommand...)
	require.Equal(t, "hello\n", string(runUntilSuccess(append(subscribeCommand, "--max-messages", "1")...)))
	runUntilSuccess(publishCommand...)
}
