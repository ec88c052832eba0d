package redisconn

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/redistest"
)

// The tests in this file pin the behaviour of the go-redis pool that failedConn, trackedSocket and tlsSocket rely on.

func newTestClient(t *testing.T, r *redistest.Redis, sockets *socketSet, canDial func() bool) *redis.Client {
	target, err := parseURL(r.URL())
	require.NoError(t, err)
	client := newClient(target.addrs[0], credentials{}, 0, 1, func(ctx context.Context) (net.Conn, error) {
		if !canDial() {
			return nil, net.ErrClosed
		}
		return target.dial(ctx, target.addrs[0], sockets)
	})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestPoolDialsForEveryCallAfterDialErrors(t *testing.T) {
	t.Parallel()
	const failureCount = 10
	var dialCount atomic.Int32
	client := newTestClient(t, redistest.Start(t, redistest.Options{}), nil, func() bool {
		return dialCount.Add(1) > failureCount
	})
	for i := range failureCount {
		err := client.Ping(t.Context()).Err()
		require.True(t, isUnsent(err), "expected an unsent error, got %v", err)
		require.EqualValues(t, i+1, dialCount.Load())
	}
	require.NoError(t, client.Ping(t.Context()).Err())
}

func TestPoolDiscardsClosedAndStaleSocketsBeforeSending(t *testing.T) {
	t.Parallel()
	for _, useTLS := range []bool{false, true} {
		r := redistest.Start(t, redistest.Options{TLS: useTLS})
		var sockets socketSet
		client := newTestClient(t, r, &sockets, func() bool { return true })
		getClientID := func() int64 {
			id, err := client.ClientID(t.Context()).Result()
			require.NoError(t, err)
			return id
		}
		firstID := getClientID()
		require.Equal(t, firstID, getClientID(), "a healthy connection is reused")
		require.NoError(t, r.Client().ClientKillByFilter(t.Context(), "type", "normal").Err())
		secondID := getClientID()
		require.NotEqual(t, firstID, secondID)
		sockets.markAllStale()
		require.NotEqual(t, secondID, getClientID())
	}
}

func TestCallRecoversFromLostLibraryAndClosedConnections(t *testing.T) {
	t.Parallel()
	for _, useTLS := range []bool{false, true} {
		r := redistest.Start(t, redistest.Options{TLS: useTLS, Replicas: 1})
		conn := connect(t, r.URL(), defaultOptions)
		for i, function := range []*Function{incr, durableIncr, incr, durableIncr} {
			requireResult(t, conn, function, "k", i+1)
			require.NoError(t, r.Client().FunctionFlush(t.Context()).Err())
			require.NoError(t, r.Client().ClientKillByFilter(t.Context(), "type", "normal").Err())
		}
	}
}

func TestPoolSizeIsIndependentOfCallerCount(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{})
	conn := connect(t, r.URL(), defaultOptions)
	var callers sync.WaitGroup
	for range 500 {
		callers.Go(func() { assert.NoError(t, tryCall(t, conn, durableIncr, "k")) })
	}
	callers.Wait()
	const probeAndTestClients = 2
	actual := getNodeInfo(t, r.Nodes()[0], "clients").getInt("connected_clients")
	require.LessOrEqual(t, actual, int64(commandPoolSize+probeAndTestClients))
}
