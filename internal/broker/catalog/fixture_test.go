package catalog

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

const (
	topicName = "orders"
	groupName = "billing"
)

var defaultOptions = Options{AutoCreate: true, MaxTopics: 100, MaxGroups: 100}

// fixture is a catalog on a Redis of its own. The catalog's Run is not running.
type fixture struct {
	*Catalog
	t     *testing.T
	redis *redistest.Redis
}

func newFixture(t *testing.T, options Options) *fixture {
	t.Parallel()
	return openFixture(t, redistest.Start(t, redistest.Options{}), options)
}

// newPeer returns another broker's catalog on the same Redis.
func (f *fixture) newPeer() *fixture { return openFixture(f.t, f.redis, f.options) }

func openFixture(t *testing.T, redis *redistest.Redis, options Options) *fixture {
	conn, err := redisconn.Open(t.Context(), redisconn.Options{URL: redis.URL()})
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- conn.Run(t.Context()) }()
	t.Cleanup(func() {
		assert.NoError(t, <-done)
		assert.NoError(t, conn.Close())
	})
	state, err := store.Open(t.Context(), conn, "leat", slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return &fixture{Catalog: New(state, options), t: t, redis: redis}
}

// startRun runs the catalog until the test ends.
func (f *fixture) startRun() {
	done := make(chan error)
	go func() { done <- f.Run(f.t.Context()) }()
	f.t.Cleanup(func() { assert.NoError(f.t, <-done) })
}

func (f *fixture) mustConfigureTopic(name string, change *leatv1.TopicConfig) *Topic {
	f.t.Helper()
	topic, err := f.ConfigureTopic(f.t.Context(), name, change)
	require.NoError(f.t, err)
	return topic
}

func (f *fixture) mustConfigureGroup(name string, change *leatv1.GroupConfig) *Group {
	f.t.Helper()
	require.NoError(f.t, f.ConfigureGroup(f.t.Context(), topicName, name, change, store.Earliest))
	return f.mustGetGroup(name, MustExist)
}

func (f *fixture) mustGetGroup(name string, mode LookupMode) *Group {
	f.t.Helper()
	group, err := f.GetGroup(f.t.Context(), topicName, name, mode, store.Earliest)
	require.NoError(f.t, err)
	return group
}

func (f *fixture) readRecordText(name string) string {
	f.t.Helper()
	lookup, err := f.store.GetRecord(f.t.Context(), name, 0)
	require.NoError(f.t, err)
	return lookup.Text
}

// writeRecordText replaces an existing record, as a broker of another version would.
func (f *fixture) writeRecordText(name, text string) {
	f.t.Helper()
	update := store.RecordUpdate{Name: name, Old: f.readRecordText(name), New: text}
	require.NoError(f.t, f.store.PutRecord(f.t.Context(), update))
	f.invalidateAll()
}

// hasState reports whether the group has state in its first partition.
func (f *fixture) hasState(group *Group) bool {
	f.t.Helper()
	_, err := f.store.GetGroupStats(f.t.Context(), group.Partitions[0])
	require.NoError(f.t, ignoreStale(err))
	return err == nil
}

func (f *fixture) flushRedis() {
	f.t.Helper()
	require.NoError(f.t, f.redis.Client().FlushAll(f.t.Context()).Err())
	f.invalidateAll()
}

func (f *fixture) runFinisherOnce() {
	f.t.Helper()
	require.NoError(f.t, newPendingChangeFinisher(f.Catalog).runOnce(f.t.Context()))
}
