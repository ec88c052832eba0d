package redisconn

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

const testLibrarySource = `#!lua name=test
local register = redis.register_function
register('incr', function(keys) return redis.call('INCR', keys[1]) end)
register('push', function(keys, args) return redis.call('RPUSH', keys[1], args[1]) end)
register('echo', function(keys, args) return {keys[1], args[1], 7, false, {}} end)
register('null', function() return nil end)
register('fail', function() return redis.error_reply('CUSTOM message') end)
register{
  function_name = 'get',
  callback = function(keys) return redis.call('GET', keys[1]) end,
  flags = {'no-writes'},
}
register{
  function_name = 'delete',
  callback = function(keys) return redis.call('DEL', keys[1]) end,
  flags = {'allow-oom'},
}`

var (
	testLibrary    = NewLibrary("test", func() string { return testLibrarySource })
	incr           = testLibrary.NewFunction("incr", 0)
	idempotentIncr = testLibrary.NewFunction("incr", Idempotent)
	durableIncr    = testLibrary.NewFunction("incr", Durable)
	get            = testLibrary.NewFunction("get", ReadOnly)

	defaultOptions = Options{MinReplicas: MinReplicasAuto}
	relaxedOptions = Options{MinReplicas: MinReplicasAuto, Relaxed: true}

	failoverTopologies = []redistest.Topology{redistest.Sentinel, redistest.Cluster}
)

// connect opens a Conn that runs until the test ends.
func connect(t testing.TB, url string, options Options) *Conn {
	t.Helper()
	options.URL = url
	conn, err := Open(t.Context(), options)
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- conn.Run(t.Context()) }()
	t.Cleanup(func() {
		require.NoError(t, <-done)
		require.NoError(t, conn.Close())
	})
	wait.Until(t, "monitoring has started", func() bool { return conn.getPrimary("k").monitorCount.Load() > 0 })
	return conn
}

func runOnTopologies(t *testing.T, topologies []redistest.Topology, test func(*testing.T, redistest.Topology)) {
	for _, topology := range topologies {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			test(t, topology)
		})
	}
}

func callWithTimeout(t testing.TB, conn *Conn, f *Function, key string, timeout time.Duration) (any, error) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	return conn.Call(ctx, f, []string{key})
}

func tryCall(t testing.TB, conn *Conn, f *Function, key string) error {
	_, err := callWithTimeout(t, conn, f, key, wait.Timeout)
	return err
}

// startCall runs tryCall in the background.
func startCall(t testing.TB, conn *Conn, f *Function, key string) <-chan error {
	result := make(chan error, 1)
	go func() { result <- tryCall(t, conn, f, key) }()
	return result
}

func requireResult(t testing.TB, conn *Conn, f *Function, key string, expected any) {
	t.Helper()
	actual, err := callWithTimeout(t, conn, f, key, wait.Timeout)
	require.NoError(t, err)
	require.EqualValues(t, expected, actual)
}

func getNodeInfo(t testing.TB, n *redistest.Node, section string) infoFields {
	return parseInfo(n.Client().Info(t.Context(), section).Val())
}

func startReplication(t testing.TB, replica, primary *redistest.Node) {
	t.Helper()
	host, port, _ := net.SplitHostPort(primary.Addr())
	require.NoError(t, replica.Client().Do(t.Context(), "replicaof", host, port).Err())
	require.NoError(t, primary.WaitForReplicas(1))
}

// waitUntilInfoExpires waits until every cached replica state is too old to be used in place of INFO.
func waitUntilInfoExpires(t testing.TB) {
	startedAt := time.Now()
	wait.Until(t, "maxInfoAge has elapsed", func() bool { return time.Since(startedAt) > maxInfoAge })
}

// logBuffer collects log output.
type logBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *logBuffer) newLogger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
