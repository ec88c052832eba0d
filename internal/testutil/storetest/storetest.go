// Package storetest gives the tests of broker components a store and a catalog on a Redis of their own. It imports
// catalog and the layers below it.
package storetest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

// The names of the topic and the group that a Fixture creates.
const (
	TopicName = "orders"
	GroupName = "billing"
)

// Fixture is a store and a catalog whose background tasks are not running.
type Fixture struct {
	T       *testing.T
	Redis   *redistest.Redis
	Store   *store.Store
	Catalog *catalog.Catalog
	Log     *slog.Logger
}

// Start starts a Redis that stops when the test ends.
func Start(t *testing.T, options redistest.Options) *Fixture {
	f := &Fixture{T: t, Redis: redistest.Start(t, options), Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	conn, err := redisconn.Open(t.Context(), redisconn.Options{URL: f.Redis.URL()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	RunTask(t, conn.Run)
	f.Store, err = store.Open(t.Context(), conn, "leat", f.Log)
	require.NoError(t, err)
	f.Catalog = catalog.New(f.Store, catalog.Options{AutoCreate: true, MaxTopics: 100, MaxGroups: 100})
	return f
}

// RunTask runs a background task until the test ends.
func RunTask(t *testing.T, run func(context.Context) error) {
	done := make(chan error)
	go func() { done <- run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
}

// ConfigureTopic creates or changes the topic.
func (f *Fixture) ConfigureTopic(config *leatv1.TopicConfig) *catalog.Topic {
	f.T.Helper()
	topic, err := f.Catalog.ConfigureTopic(f.T.Context(), TopicName, config)
	require.NoError(f.T, err)
	return topic
}

// ConfigureGroup creates or changes the group.
func (f *Fixture) ConfigureGroup(config *leatv1.GroupConfig) *catalog.Group {
	f.T.Helper()
	require.NoError(f.T, f.Catalog.ConfigureGroup(f.T.Context(), TopicName, GroupName, config, store.Earliest))
	group, err := f.Catalog.GetGroup(f.T.Context(), TopicName, GroupName, catalog.MustExist, store.Earliest)
	require.NoError(f.T, err)
	return group
}

// AppendMessages writes each message as one log entry of the normal priority.
func (f *Fixture) AppendMessages(p *store.Partition, messages ...*leatv1.Message) {
	f.T.Helper()
	for _, message := range messages {
		encoded := p.Format.Encode(ident.Normal, []*leatv1.Message{message}, false)
		f.StoreWrite(p, &store.Write{
			Entries: []store.NewEntry{{Encoded: encoded, Priority: ident.Normal}},
			MinTTL:  message.GetTtl().AsDuration().Milliseconds(),
		})
	}
}

// StoreWrite requires that a write is stored.
func (f *Fixture) StoreWrite(p *store.Partition, write *store.Write) {
	f.T.Helper()
	result, err := f.Store.Publish(f.T.Context(), p, write)
	require.NoError(f.T, err)
	require.Equal(f.T, store.Stored, result.Outcome)
}

// LeaseMessages leases exactly count messages to a new Pull consumer.
func (f *Fixture) LeaseMessages(g *store.Group, count int, ackTimeout time.Duration) (tokens []ident.Token) {
	f.T.Helper()
	consumer := store.Consumer{ID: store.NewID(), Name: "worker", AckTimeout: ackTimeout}
	requests := []store.FetchRequest{{Consumer: consumer, Credit: count, ByteCredit: 1 << 20, IsIdle: true}}
	result, err := f.Store.Fetch(f.T.Context(), g, requests, store.FetchOptions{})
	require.NoError(f.T, err)
	for _, lease := range result.Leases[0] {
		for _, lease.Token.Index = range lease.Indexes {
			tokens = append(tokens, lease.Token)
		}
	}
	require.Len(f.T, tokens, count)
	return tokens
}

// GetPartitionStats returns the counts of a partition.
func (f *Fixture) GetPartitionStats(p *store.Partition) *leatv1.TopicStats {
	f.T.Helper()
	stats, _, err := f.Store.GetPartitionStats(f.T.Context(), p)
	require.NoError(f.T, err)
	return stats
}

// GetGroupStats returns the counts of a group in a partition.
func (f *Fixture) GetGroupStats(g *store.Group) *leatv1.GroupStats {
	f.T.Helper()
	stats, err := f.Store.GetGroupStats(f.T.Context(), g)
	require.NoError(f.T, err)
	return stats.Counts
}
