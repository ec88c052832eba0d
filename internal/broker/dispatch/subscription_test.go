package dispatch

import (
	"context"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/broker/settle"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/storetest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func startDispatcher(t *testing.T, options redistest.Options) (*Dispatcher, *storetest.Fixture) {
	t.Parallel()
	f := storetest.Start(t, options)
	promoter, expirer := maintenance.NewPromoter(f.Store, f.Log), maintenance.NewExpirer(f.Store, f.Catalog, f.Log)
	settler := settle.New(f.Store, f.Catalog, maintenance.NewTrimmer(f.Store, f.Catalog, promoter, expirer, f.Log))
	d := New(f.Store, f.Catalog, settler, settle.NewReclaimer(settler, f.Log), promoter, f.Log)
	storetest.RunTask(t, d.Run)
	return d, f
}

func subscribe(t *testing.T, d *Dispatcher) *Subscription {
	t.Helper()
	request := &leatv1.SubscribeRequest{Topic: storetest.TopicName, Group: storetest.GroupName, MaxInFlight: 10}
	s, err := d.Subscribe(t.Context(), request, "peer")
	require.NoError(t, err)
	return s
}

func receiveDelivery(t *testing.T, s *Subscription) *leatv1.Delivery {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	defer cancel()
	response, err := s.Next(ctx, 1)
	require.NoError(t, err)
	require.Len(t, response.GetDeliveries(), 1)
	return response.GetDeliveries()[0]
}

func TestCloseReleasesUnsentLeaseWithoutAttempt(t *testing.T) {
	d, f := startDispatcher(t, redistest.Options{})
	group := f.ConfigureGroup(&leatv1.GroupConfig{AckTimeout: durationpb.New(time.Hour)}).Partitions[0]
	f.AppendMessages(group.Partition, &leatv1.Message{Text: "unsent"})
	s := subscribe(t, d)
	s.pollConsumer(1)
	wait.UntilEqual(t, 1, func() int64 { return f.GetGroupStats(group).GetInFlight() })
	s.Close()
	require.EqualValues(t, 1, receiveDelivery(t, subscribe(t, d)).GetAttempt())
}

func TestUnregisterStopsRetryingAfterPermanentError(t *testing.T) {
	d, f := startDispatcher(t, redistest.Options{ACL: "~* &* +@all"})
	s := subscribe(t, d)
	redisURL, err := url.Parse(f.Redis.URL())
	require.NoError(t, err)
	require.NoError(t, f.Redis.Client().Do(t.Context(), "acl", "setuser", redisURL.User.Username(), "-fcall").Err())

	var hasReturned atomic.Bool
	d.startGoroutine(func() {
		s.consumer.unregister(0, crashGracePeriod)
		hasReturned.Store(true)
	})
	wait.Until(t, "unregister returns after NOPERM", hasReturned.Load)
	require.Contains(t, f.Redis.Client().Info(t.Context(), "errorstats").Val(), "errorstat_NOPERM")
}

func TestCloseUnregistersFromEachPartitionIndependently(t *testing.T) {
	d, f := startDispatcher(t, redistest.Options{Topology: redistest.Cluster, Primaries: 2,
		Args: []string{"--cluster-require-full-coverage", "no"}})
	f.ConfigureTopic(&leatv1.TopicConfig{Partitions: new(int32(8))})
	partitions := f.ConfigureGroup(&leatv1.GroupConfig{}).Partitions
	firstPrimary := f.Redis.PrimaryOf(partitions[0].Key())
	index := slices.IndexFunc(partitions, func(g *store.Group) bool {
		return f.Redis.PrimaryOf(g.Key()) != firstPrimary
	})
	f.AppendMessages(partitions[index].Partition, &leatv1.Message{Text: "in flight"})
	s := subscribe(t, d)
	receiveDelivery(t, s)

	firstPrimary.Kill()
	s.Close()
	wait.Until(t, "the reachable partition lists no stream", func() bool {
		streams, _, err := f.Store.ListStreams(t.Context(), partitions[index])
		return err == nil && len(streams) == 0
	})
}
