package redisconn

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestCallReturnsRepliesAndFunctionErrorsUnchanged(t *testing.T) {
	t.Parallel()
	conn := connect(t, redistest.Start(t, redistest.Options{}).URL(), defaultOptions)
	for _, flags := range []FunctionFlags{0, Durable} {
		reply, err := conn.Call(t.Context(), testLibrary.NewFunction("echo", flags), []string{"k"}, []byte{0, 0xff})
		require.NoError(t, err)
		require.Equal(t, []any{"k", "\x00\xff", int64(7), nil, []any{}}, reply)
		reply, err = conn.Call(t.Context(), testLibrary.NewFunction("null", flags), nil)
		require.NoError(t, err)
		require.Nil(t, reply)
		_, err = conn.Call(t.Context(), testLibrary.NewFunction("fail", flags), nil)
		require.EqualError(t, err, "CUSTOM message")
	}
	require.ErrorContains(t, tryCall(t, conn, testLibrary.NewFunction("unregistered", 0), "k"), "Function not found")
}

func TestCallResendsOnlyIdempotentFunctions(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{})
	conn := connect(t, r.URL(), defaultOptions)
	require.NoError(t, conn.LoadLibrary(t.Context(), testLibrary))
	for function, expected := range map[*Function]error{incr: apierror.RedisUnavailable, idempotentIncr: nil} {
		require.NoError(t, r.Client().Do(t.Context(), "client", "pause", 60_000, "write").Err())
		result := startCall(t, conn, function, "k")
		wait.UntilEqual(t, "1", func() string { return getNodeInfo(t, r.Nodes()[0], "clients")["blocked_clients"] })
		require.NoError(t, r.Client().ClientKillByFilter(t.Context(), "type", "normal").Err())
		require.NoError(t, r.Client().ClientUnpause(t.Context()).Err())
		require.ErrorIs(t, <-result, expected)
	}
}

func TestCallFailsFastWhileRedisIsUnreachable(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{})
	conn := connect(t, r.URL(), defaultOptions)
	r.Nodes()[0].Kill()
	for range 50 {
		require.ErrorIs(t, tryCall(t, conn, incr, "k"), apierror.RedisUnavailable)
	}
	_, err := conn.Block(t.Context(), "k", "blpop", "k", 1)
	require.ErrorIs(t, err, apierror.RedisUnavailable)
	wait.UntilEqual(t, false, conn.IsReady)

	require.NoError(t, r.Nodes()[0].RestartEmpty())
	wait.UntilEqual(t, true, conn.IsReady)
	requireResult(t, conn, incr, "k", 1)
	reply, err := conn.Block(t.Context(), "list", "blpop", "list", "0.01")
	require.NoError(t, err)
	require.Nil(t, reply)
}

func TestCallReportsDeniedCommandAsPermanent(t *testing.T) {
	t.Parallel()
	for _, acl := range []string{"~* +@all -fcall", "~* +@all -incr", "~other +@all"} {
		conn := connect(t, redistest.Start(t, redistest.Options{ACL: acl}).URL(), defaultOptions)
		err := tryCall(t, conn, idempotentIncr, "k")
		require.ErrorIs(t, err, apierror.Internal, acl)
		require.ErrorContains(t, err, "docs/redis.md", acl)
	}
}

func TestCallFollowsMigratingSlot(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Topology: redistest.Cluster})
	conn := connect(t, r.URL(), defaultOptions)
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringMatching(`[ab{}é]{0,8}`).Draw(t, "key")
		require.EqualValues(t, r.Client().ClusterKeySlot(context.Background(), key).Val(), Slot(key))
	})

	requireResult(t, conn, durableIncr, "{b}old", 1)
	source, target := r.PrimaryOf("b"), r.Nodes()[2]
	finishMigration, err := r.BeginMove(Slot("b"), target)
	require.NoError(t, err)
	requireResult(t, conn, incr, "{b}new", 1) // redirected by ASK, to a node without the library
	requireResult(t, conn, durableIncr, "{b}new", 2)
	result := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
		defer cancel()
		_, err := conn.Call(ctx, durableIncr, []string{"{b}old", "{b}missing"})
		result <- err
	}()
	wait.Until(t, "Redis has replied TRYAGAIN", func() bool {
		return getNodeInfo(t, source, "errorstats")["errorstat_TRYAGAIN"] != ""
	})
	require.NoError(t, finishMigration())
	require.NoError(t, <-result)
	value, err := conn.Read(t.Context(), "{b}old", "get", "{b}old")
	require.NoError(t, err)
	require.Equal(t, "2", value)
	wait.Until(t, "the slot map has the new owner", func() bool {
		slots, _ := conn.SlotsByPrimary(t.Context())
		return len(slots[0]) == 2 && slots[1][0] == SlotRange{Slot("b"), Slot("b")}
	})
}
