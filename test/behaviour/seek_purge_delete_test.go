package behaviour

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestSeekGroupMovesToEarliestLatestOrTime(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g, otherGroup := tp.createGroup(), tp.createGroup()
		old := tp.publishInBatches(3, newNumberedMessages(9, withKeyCount(4), withAllPriorities))
		since := timestamppb.New(tp.createTimeBarrier())
		recent := tp.publishInBatches(3, newNumberedMessages(6, withKeyCount(4), withAllPriorities))

		g.seek(latest)
		g.waitForCounts(groupCounts{})
		g.requireNoDelivery()
		mustCallRPC(t, tp.nextBroker().SeekGroup, &pb.SeekGroupRequest{Topic: tp.name, Group: g.name, StartTime: since})
		g.waitForCounts(groupCounts{ready: 6})
		require.ElementsMatch(t, recent, getIDs(g.consume(6)))
		g.seek(earliest)
		g.waitForCounts(groupCounts{ready: 15})
		require.ElementsMatch(t, append(old, recent...), getIDs(g.consume(15)))
		otherGroup.waitForCounts(groupCounts{ready: 15})
	})
}

func TestSeekGroupResetsUnsettledAndKeepsDeadLetters(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g, old := tp.newGroupInEveryState()
		g.seek(earliest)
		g.requireInvalidatedTokens(groupCounts{ready: 5, dead: 1}, old...)
		redelivered := g.pull(4)
		g.requireInvalidatedTokens(g.getCounts(), old...)
		g.ack(redelivered...)
		for _, d := range append(redelivered, g.consume(1)...) {
			require.EqualValues(t, 1, d.GetAttempt())
		}
		require.Zero(t, g.getCounts().inFlight)
	})
}

func TestSubscribeContinuesAfterSeekOrPurge(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		published := tp.publish(newKeyedMessage("k", "job"))
		s := g.subscribeWithWindow(1)
		s.receive(1)
		g.seek(earliest)
		require.Equal(t, published, getIDs(s.receiveSkippingGaps(1)))
		tp.purge()
		require.Equal(t, tp.publish(newKeyedMessage("k", "after")), getIDs(s.receiveSkippingGaps(1)))
	})
}

func TestPurgeTopicRemovesMessagesAndKeepsGroupsAndSettings(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g, old := tp.newGroupInEveryState()
		g.configure(withMaxAttempts(3))
		require.EqualValues(t, 6, tp.purge())
		require.Zero(t, tp.getStoredCount())
		require.Zero(t, tp.getScheduledCount())
		require.Zero(t, tp.getStoredBytes())
		require.Empty(t, g.listUnsettled())
		require.Empty(t, g.listDeadDeliveries())
		require.Empty(t, tp.cancel(nil, []string{"key0"}))
		require.EqualValues(t, 3, g.describe().GetConfig().GetMaxAttempts())
		g.waitForCounts(groupCounts{})

		published := tp.publish(newNumberedMessages(4, withKeyCount(4), withAllPriorities)...)
		require.ElementsMatch(t, published, getIDs(g.pull(4)))
		g.requireInvalidatedTokens(groupCounts{inFlight: 4}, old...)
	}, &pb.TopicConfig{DedupWindow: durationpb.New(0)}) // Dedup records would count as stored bytes.
}

func TestDeleteInvalidatesTokens(t *testing.T) {
	runOnAllVariants(t, func(_ *testing.T, tp *topic) {
		config := tp.describe().GetConfig()
		tp.publish(newKeyedMessage("k", "job"))
		g := tp.createGroup()
		old := g.pull(1)
		g.delete()
		current := g.pull(1)
		g.requireInvalidatedTokens(groupCounts{inFlight: 1}, old...)

		tp.delete()
		tp.configure(config).publish(newKeyedMessage("k", "another job"))
		g.requireNextDelivery("another job", 1)
		g.requireInvalidatedTokens(groupCounts{inFlight: 1}, append(old, current...)...)
	})
}

func TestDeleteEndsStreamsWithNotFound(t *testing.T) {
	tp := newTopic(t)
	deleted, other := tp.createGroup(), tp.createGroup()
	groupStreams := []*stream{deleted.subscribeWithWindow(1), deleted.subscribeWithWindow(1)}
	topicStreams := []*stream{
		other.subscribeWithWindow(1),
		other.subscribeWithWindow(1),
		tp.follow(&pb.SubscribeRequest{}),
		tp.follow(&pb.SubscribeRequest{}),
	}
	tp.publish(newMessage("in flight in each group"))

	deleted.delete()
	for _, s := range groupStreams {
		s.requireEndStatus(groupNotFound)
	}
	require.Len(t, tp.listGroups(), 1)
	tp.delete()
	for _, s := range topicStreams {
		s.requireEndStatus(topicNotFound)
	}
	tp.requireAbsent()
}

func TestDeleteTopicAllowsRecreationWithAnyLayout(t *testing.T) {
	tp := newTopic(t)
	for _, s := range []topicVariant{partitioned, plain, partitioned, packed} {
		tp.configure(s.newConfig())
		require.Empty(t, tp.listGroups())
		published := tp.publishInBatches(2,
			newNumberedMessages(8, withKeyCount(8), func(_ int, m *pb.Message) { m.IdempotencyKey = "same" }))
		require.EqualValues(t, 8, tp.describe().GetStats().GetPublished())
		require.ElementsMatch(t, published, getIDs(tp.newGroupHandle("workers").pull(8)))
		tp.delete()
	}
}

func TestDeleteRemovesAllRedisKeys(t *testing.T) {
	t.Parallel()
	s := startCluster(t, sharedCluster.redis)
	for _, variant := range allVariants {
		tp := s.newTopicHandle(t).configure(variant.newConfig())
		g, inFlight := tp.newGroupInEveryState()
		stored := tp.getStoredBytes()
		require.NotEmpty(t, s.listKeys(t, "*"+g.name+"*"))
		g.delete()
		_, _ = tryRPC(t, tp.nextBroker().Ack,
			&pb.AckRequest{Topic: tp.name, Group: g.name, AckTokens: getTokens(inFlight...)})
		require.Empty(t, s.listKeys(t, "*"+g.name+"*"))
		require.Less(t, tp.getStoredBytes(), stored, "the group's retries and dead letters no longer count")

		tp.purge()
		tp.configure(&pb.TopicConfig{DedupWindow: durationpb.New(0)}).newGroupInEveryState()
		tp.delete()
		tp.requireAbsent()
	}
	require.Empty(t, mustCallRPC(t, s.brokers[0].ListTopics, &pb.ListTopicsRequest{}).GetTopics())
	require.LessOrEqual(t, len(s.listKeys(t, "*")), 4, "only namespace-level keys remain: %v", s.listKeys(t, "*"))
}

// startTraffic publishes, pulls, nacks and acks in the background until stop is called. The only errors allowed are
// those of a concurrent delete. publishCount counts the completed Publish calls.
func (g *group) startTraffic() (publishCount *atomic.Int64, stop func()) {
	publishCount = new(atomic.Int64)
	publishTicks := time.Tick(5 * time.Millisecond)
	tp := g.topic
	ignoreDeleteError := func(err error) error {
		if code := status.Code(err); code == codes.NotFound ||
			(code == codes.Unavailable && strings.Contains(err.Error(), "deleted")) {
			return nil
		}
		return err
	}
	stopPublishing := runInBackground(g.t, func() error {
		<-publishTicks
		defer publishCount.Add(1)
		_, err := tryRPC(g.t, tp.nextBroker().Publish,
			tp.newPublishRequest(
				append(newNumberedMessages(6, withKeyCount(4), withAllPriorities),
					newDelayedMessage(time.Millisecond, "key0", "later"))...))
		return ignoreDeleteError(err)
	})
	stopSettling := runInBackground(g.t, func() error {
		pulled, err := tryRPC(g.t, tp.nextBroker().Pull,
			&pb.PullRequest{Topic: tp.name, Group: g.name, MaxMessages: 20, Wait: durationpb.New(pollInterval)})
		inFlight := getTokens(pulled.GetDeliveries()...)
		if len(inFlight) > 1 {
			_, err = tryRPC(g.t, tp.nextBroker().Nack,
				&pb.NackRequest{Topic: tp.name, Group: g.name, AckTokens: inFlight[:1], Delay: durationpb.New(0)})
		}
		if len(inFlight) > 0 && err == nil {
			_, err = tryRPC(g.t, tp.nextBroker().Ack,
				&pb.AckRequest{Topic: tp.name, Group: g.name, AckTokens: inFlight[min(1, len(inFlight)-1):]})
		}
		return ignoreDeleteError(err)
	})
	return publishCount, func() { stopPublishing(); stopSettling() }
}

func TestSeekPurgeAndDeleteAreSafeUnderTraffic(t *testing.T) {
	t.Parallel()
	for name, operation := range map[string]func(*group){
		"seek":         func(g *group) { g.seek(earliest) },
		"purge":        func(g *group) { g.topic.purge() },
		"delete group": func(g *group) { g.configure().delete() },
		"delete topic": func(g *group) { g.topic.configure().delete() },
	} {
		t.Run(name, func(t *testing.T) {
			runOnAllVariants(t, func(t *testing.T, tp *topic) {
				g := tp.createGroup()
				publishCount, stop := g.startTraffic()
				for range 8 {
					target := publishCount.Load() + 4
					wait.Until(t, "four more requests are published",
						func() bool { return publishCount.Load() >= target })
					operation(g)
				}
				stop()

				// The counts must match what can be listed and delivered.
				g.configure()
				wait.UntilEqual(t, 0, tp.getScheduledCount)
				wait.UntilEqual(t, groupCounts{}, func() groupCounts {
					counts := g.getCounts()
					counts.ready = 0
					return counts
				}, "only ready messages remain")
				require.Len(t, tp.listMessages(&pb.ListMessagesRequest{}), int(tp.getStoredCount()))
				g.consume(int(g.getCounts().ready))
				g.requireNoDelivery()
				g.waitForCounts(groupCounts{})
				tp.delete()
				tp.requireAbsent()
			})
		})
	}
}

func TestSubscribeContinuesAfterRedisFlush(t *testing.T) {
	t.Parallel()
	s := startClusterWithOwnRedis(t)
	tp := s.newTopicHandle(t)
	g := tp.createGroup()
	worker, follower := g.subscribeWithWindow(1), tp.follow(&pb.SubscribeRequest{})
	tp.publish(newKeyedMessage("k", "before"))
	old := worker.receive(1)
	follower.receive(1)

	for _, node := range s.redis.Primaries() {
		require.NoError(t, node.Client().FlushAll(t.Context()).Err())
	}
	published := tp.publishInBatches(1,
		[]*pb.Message{newKeyedMessage("k", "after"), newDelayedMessage(shortDelay, "k", "later")})
	for _, stream := range []*stream{worker, follower} {
		stream.requireNotice(pb.Notice_NOTICE_GAP)
	}
	require.Equal(t, published, getIDs(follower.receiveSkippingGaps(2)))
	current := worker.receiveSkippingGaps(1)
	require.Equal(t, published[:1], getIDs(current))
	g.requireInvalidatedTokens(groupCounts{ready: 1, inFlight: 1}, old...)
	g.ack(current...)
	require.Equal(t, published[1:], getIDs(worker.receiveSkippingGaps(1))) // Each partition reports its own gap.
}
