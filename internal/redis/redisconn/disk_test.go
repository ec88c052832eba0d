package redisconn

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestFailedSnapshotMakesConnUnreadyOnlyIfRedisRejectsWrites(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{})
	conn := connect(t, r.URL(), defaultOptions)
	requireResult(t, conn, incr, "k", 1)
	// A directory in place of the snapshot file makes BGSAVE fail.
	snapshotPath := filepath.Join(r.Client().ConfigGet(t.Context(), "dir").Val()["dir"], "dump.rdb")
	require.NoError(t, os.Mkdir(snapshotPath, 0o700))
	require.NoError(t, r.Client().BgSave(t.Context()).Err())
	wait.UntilEqual(t, "err", func() string {
		return getNodeInfo(t, r.Nodes()[0], "persistence")["rdb_last_bgsave_status"]
	})
	_, err := conn.GetFacts(t.Context())
	require.NoError(t, err)
	require.True(t, conn.IsReady(), "without a save schedule, Redis accepts writes")

	require.NoError(t, r.Client().ConfigSet(t.Context(), "save", "3600 1").Err())
	err = tryCall(t, conn, durableIncr, "k")
	require.ErrorIs(t, err, apierror.RedisUnavailable)
	require.ErrorContains(t, err, "cannot write to its disk")
	require.ErrorContains(t, err, "RDB snapshots")
	wait.UntilEqual(t, false, conn.IsReady)
	require.False(t, conn.CanConfirmWrites("k"))

	require.NoError(t, os.Remove(snapshotPath))
	require.NoError(t, r.Client().Save(t.Context()).Err())
	wait.UntilEqual(t, true, conn.IsReady)
	requireResult(t, conn, durableIncr, "k", 2)
}

func TestCallNamesFullDiskAfterRedisExits(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{})
	var diskFull atomic.Bool
	conn := connect(t, r.URL(), Options{Managed: true, IsDiskFull: diskFull.Load})
	requireResult(t, conn, incr, "k", 1)
	require.NoError(t, r.Client().Do(t.Context(), "client", "pause", 60_000, "write").Err())
	inFlightResult := startCall(t, conn, incr, "k")
	wait.UntilEqual(t, "1", func() string { return getNodeInfo(t, r.Nodes()[0], "clients")["blocked_clients"] })

	diskFull.Store(true)
	require.False(t, conn.IsReady())
	r.Nodes()[0].Kill()
	for _, err := range []error{<-inFlightResult, tryCall(t, conn, incr, "k")} {
		require.ErrorIs(t, err, apierror.RedisUnavailable)
		require.ErrorContains(t, err, "the disk of the data directory is full")
	}
	require.NoError(t, r.Nodes()[0].Restart())
	diskFull.Store(false)
	wait.UntilEqual(t, true, conn.IsReady)
}
