package managed

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/wait"
)

// makeWritesFail replaces path with a link to /dev/full, on which every write fails with ENOSPC.
func makeWritesFail(t *testing.T, path string) {
	t.Helper()
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Symlink("/dev/full", path))
}

func TestStartNamesFullDisk(t *testing.T) {
	t.Parallel()
	options, _ := createAOF(t)
	makeWritesFail(t, filepath.Join(options.Dir, "redis", spaceProbeName))
	err := requireStartError(t, options)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.ErrorContains(t, err, "data-dir "+options.Dir+": the disk is full")
}

func TestSupervisorLogsFullDiskAndRestartsOnceSpaceIsFree(t *testing.T) {
	t.Parallel()
	options, incrementalPath := createAOF(t)
	makeWritesFail(t, incrementalPath)
	readLog := logToFile(t, &options)
	server, client := startRedis(t, options)
	probePath := filepath.Join(options.Dir, "redis", spaceProbeName)
	makeWritesFail(t, probePath)
	pid := getPID(t, client)

	require.Error(t, client.Set(t.Context(), testKey, "lost", 0).Err())
	wait.Until(t, "a restart has failed", func() bool { return strings.Contains(readLog(), "cannot restart") })
	require.Regexp(t, `the managed Redis exited.*the disk is full`, readLog())
	require.Regexp(t, `cannot restart.*the disk is full`, readLog())
	require.Error(t, client.Ping(t.Context()).Err())
	require.True(t, server.IsDiskFull())

	require.NoError(t, os.Remove(incrementalPath))
	writeFile(t, incrementalPath, setCommand)
	require.NoError(t, os.Remove(probePath))
	waitForRestart(t, client, pid)
	wait.UntilEqual(t, false, server.IsDiskFull)
	requireTestKey(t, client)
}
