package logreader

import (
	"context"
	"log/slog"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/throttle"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// startFollower follows a topic on the external stream "stream", which has one entry.
func startFollower(t *testing.T) (*Follower, redis.UniversalClient) {
	server := redistest.Start(t, redistest.Options{})
	conn, err := redisconn.Open(t.Context(), redisconn.Options{URL: server.URL()})
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- conn.Run(t.Context()) }()
	t.Cleanup(func() {
		assert.NoError(t, <-done)
		assert.NoError(t, conn.Close())
	})
	logger := slog.New(slog.DiscardHandler)
	state, err := store.Open(t.Context(), conn, "leat", logger)
	require.NoError(t, err)

	client := server.Client()
	require.NoError(t, client.Do(t.Context(), "xadd", "stream", "*", "data", "first").Err())
	records := catalog.New(state, catalog.Options{MaxTopics: 1})
	_, err = records.ConfigureTopic(t.Context(), "orders", &leatv1.TopicConfig{StreamKey: new("stream")})
	require.NoError(t, err)
	reader := New(state, records, maintenance.NewPromoter(state, logger), logger)
	follower, err := reader.Follow(t.Context(), &leatv1.SubscribeRequest{Topic: "orders", AsText: true})
	require.NoError(t, err)
	t.Cleanup(follower.Close)
	return follower, client
}

func readNextFrame(t *testing.T, follower *Follower) (*leatv1.SubscribeResponse, error) {
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	defer cancel()
	return follower.Next(ctx, 1)
}

func requireNextText(t *testing.T, follower *Follower, expected string) {
	t.Helper()
	response, err := readNextFrame(t, follower)
	require.NoError(t, err)
	require.Len(t, response.GetDeliveries(), 1)
	require.Equal(t, expected, response.GetDeliveries()[0].GetText())
}

func TestNextReturnsPermanentErrorOfRead(t *testing.T) {
	t.Parallel()
	follower, client := startFollower(t)
	require.NoError(t, client.Do(t.Context(), "acl", "setuser", "default", "-@scripting").Err())

	_, err := readNextFrame(t, follower)
	require.ErrorIs(t, err, apierror.Internal)
}

func TestNextReturnsPermanentErrorOfBlockingRead(t *testing.T) {
	t.Parallel()
	follower, client := startFollower(t)
	requireNextText(t, follower, "first")
	require.NoError(t, client.Do(t.Context(), "acl", "setuser", "default", "-xread").Err())

	_, err := readNextFrame(t, follower)
	require.ErrorIs(t, err, apierror.Internal)
}

// writerFunc adapts a function to io.Writer.
type writerFunc func(line []byte)

func (w writerFunc) Write(line []byte) (int, error) {
	w(line)
	return len(line), nil
}

func TestNextLogsAndRetriesTransientError(t *testing.T) {
	t.Parallel()
	follower, client := startFollower(t)
	requireNextText(t, follower, "first")
	require.NoError(t, client.FlushAll(t.Context()).Err())
	follower.hasNewEntries[0].Store(true)

	// The topic stays lost until the follower has logged the failure.
	var logged string
	follower.failures = throttle.NewLogger(slog.New(slog.NewTextHandler(writerFunc(func(line []byte) {
		logged += string(line)
		_, err := follower.catalog.GetTopic(t.Context(), "orders", catalog.CreateIfMissing)
		assert.NoError(t, err)
		assert.NoError(t, client.Do(t.Context(), "xadd", "stream", "*", "data", "second").Err())
	}), nil)))

	response, err := readNextFrame(t, follower)
	require.NoError(t, err)
	require.Equal(t, leatv1.Notice_NOTICE_GAP, response.GetNotice())
	requireNextText(t, follower, "second")
	require.Regexp(t, `level=WARN .* topic=orders`, logged)
}
