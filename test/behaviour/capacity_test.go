package behaviour

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

var dropOldest = &pb.TopicConfig{WhenFull: pb.WhenFull_WHEN_FULL_DROP_OLDEST.Enum()}

func withMaxMessages(n int64) *pb.TopicConfig { return &pb.TopicConfig{MaxMessages: &n} }

func withMaxBytes(n int64) *pb.TopicConfig { return &pb.TopicConfig{MaxBytes: &n} }

// publishUntilRejected publishes until a request fails, and returns the stored ids and the error.
func (tp *topic) publishUntilRejected(message func() *pb.Message) (ids []string, err error) {
	for range 10_000 {
		response, err := tryRPC(tp.t, tp.nextBroker().Publish, tp.newPublishRequest(message()))
		if err != nil {
			return ids, err
		}
		ids = append(ids, getResultIDs(response.GetResults())...)
	}
	return ids, nil
}

func TestFullTopicRejectsPublishAndKeepsDelivering(t *testing.T) {
	t.Parallel()
	for setting, limit := range map[string]*pb.TopicConfig{
		"max_messages": withMaxMessages(20),
		"max_bytes":    withMaxBytes(mib),
	} {
		t.Run(setting, func(t *testing.T) {
			runOnBothLayouts(t, func(t *testing.T, tp *topic) {
				tp.createGroup().seek(latest)
				g := tp.newGroupHandle("a-slow-group").configure()
				published, err := tp.publishUntilRejected(
					func() *pb.Message { return newIncompressibleMessage(50 * kib) })
				errorMessage := topicFull.requireMatch(t, err)
				require.Contains(t, errorMessage, setting)
				require.Len(t, published, 20)

				tp.newGroupHandle(tp.listGroups()[1].GetName()).consume(20)
				require.Contains(t,
					requireRPCError(t, topicFull, tp.nextBroker().Publish,
						tp.newPublishRequest(newIncompressibleMessage(50*kib))),
					g.name)

				g.retryAfter(0, g.pull(20)...)
				require.ElementsMatch(t, published, getIDs(g.consume(20)))
				tp.publish(newIncompressibleMessage(50 * kib)) // Settled messages are trimmed first.
				require.Zero(t, tp.describe().GetStats().GetDropped())
			}, limit, &pb.TopicConfig{History: durationpb.New(longDelay)})
		})
	}
}

func TestFullTopicRejectsWholeRequest(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		tp.createGroup()
		tp.publish(newMessage("stored"), newDelayedMessage(longDelay, "", "scheduled"))
		requireRPCError(t, topicFull, tp.nextBroker().Publish,
			tp.newPublishRequest(
				append(newNumberedMessages(3, withAllPriorities), newDelayedMessage(longDelay, "", "fourth"))...))
		require.EqualValues(t, 1, tp.getStoredCount())
		require.EqualValues(t, 1, tp.getScheduledCount())
		tp.publish(newNumberedMessages(3)...)
	}, withMaxMessages(5))
}

func TestFullTopicLimitIsExactUnderConcurrentPublishes(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		tp.createGroup()
		errs := runConcurrently(t, 60, func(int) (error, error) {
			_, err := tryRPC(t, tp.nextBroker().Publish, tp.newPublishRequest(newMessage("one")))
			return err, nil
		})
		errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
		require.Len(t, errs, 35)
		topicFull.requireMatch(t, errs[0])
		require.EqualValues(t, 25, tp.getStoredCount())
	}, withMaxMessages(25))
}

func TestMaxBytesIncludesDeadLetters(t *testing.T) {
	tp := newTopic(t).configure(packed.newConfig(), withMaxBytes(mib))
	g := tp.createGroup()
	tp.publish(newIncompressibleMessage(600 * kib))
	g.nack(reject, g.pull(1)...)
	requireRPCError(t, topicFull, tp.nextBroker().Publish, tp.newPublishRequest(newIncompressibleMessage(600*kib)))
	g.deleteDeadLetters()
	tp.publish(newIncompressibleMessage(600 * kib))
}

func TestDropOldestCountsDroppedMessages(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		g, messages := tp.createGroup(), newNumberedMessages(30)
		published := tp.publishInBatches(1, messages[:10])
		g.consume(2)
		s := g.subscribeWithWindow(3)
		lost := s.receive(3)
		published = append(published, tp.publishInBatches(1, messages[10:])...)
		require.EqualValues(t, 10, tp.getStoredCount())
		require.EqualValues(t, 18, tp.describe().GetStats().GetDropped(),
			"the two settled messages are trimmed, not dropped")

		// Dropped messages use no credit, and the stream reports a gap.
		var received []*pb.Delivery
		gap := false
		for !slices.Contains(getIDs(received), published[29]) {
			frame := s.receiveFrame()
			gap = gap || frame.GetNotice() == pb.Notice_NOTICE_GAP
			if batch := frame.GetDeliveries(); len(batch) > 0 {
				g.ack(batch...)
				received = append(received, batch...)
			}
		}
		require.True(t, gap)
		require.Subset(t, getIDs(received), published[20:])
		g.requireInvalidatedTokens(groupCounts{}, lost...)
		stats := g.getStats()
		require.EqualValues(t, 30, stats.GetAcked()+stats.GetDropped())
	}, withMaxMessages(10), dropOldest)
}

func TestDropOldestUnlocksKeysOfDroppedMessages(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publishInBatches(1, newNumberedMessages(5, withKeyCount(1)))
		head := g.pull(1)
		g.requireNoDelivery()
		retained := tp.publishInBatches(1, newNumberedMessages(5, withKeyCount(1)))
		g.ack(head...)
		require.Equal(t, retained, getIDs(g.consume(5)))
		g.waitForCounts(groupCounts{})
	}, withMaxMessages(5), dropOldest)
}

func TestDropOldestIgnoresPriority(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		var published []string
		for _, m := range newNumberedMessages(12, withAllPriorities) {
			published = append(published, tp.publish(m)...)
			tp.createTimeBarrier()
		}
		g.waitForCounts(groupCounts{ready: 4})
		require.ElementsMatch(t, published[8:], getIDs(g.consume(4)))
	}, withMaxMessages(4), dropOldest)
}

func TestDropOldestRejectsRequestLargerThanTopic(t *testing.T) {
	tp := newTopic(t).configure(packed.newConfig(), withMaxMessages(3), dropOldest)
	tp.publish(newMessage("kept"))
	requireRPCError(t, topicFull, tp.nextBroker().Publish, tp.newPublishRequest(newNumberedMessages(4)...))
	require.EqualValues(t, 1, tp.getStoredCount())
}

func TestMaxMemoryRejectsPublishAndKeepsDelivering(t *testing.T) {
	t.Parallel()
	tp := startClusterWithOwnRedis(t, "--maxmemory", "40mb").newTopicHandle(t).configure(packed.newConfig())
	g := tp.createGroup()
	published, err := tp.publishUntilRejected(func() *pb.Message { return newIncompressibleMessage(100 * kib) })
	require.Contains(t, redisFull.requireMatch(t, err), "maxmemory")
	require.Greater(t, len(published), 100)

	failing := g.pull(10)
	g.nack(reject, failing[0])
	g.retryAfter(0, failing[1:]...)
	require.ElementsMatch(t, published, append(getIDs(g.consume(len(published)-1)), getIDs(g.listDeadDeliveries())...))

	// Every message except the dead letter is settled, so memory pressure may trim it.
	for range len(published) / 2 {
		wait.UntilEqual(t, nil, func() error {
			_, err := tryRPC(t, tp.nextBroker().Publish, tp.newPublishRequest(newIncompressibleMessage(100*kib)))
			return err
		})
	}
}

func TestMaxMemoryLimitsRetryingBacklog(t *testing.T) {
	t.Parallel()
	const backlog = 3000
	tp := startClusterWithOwnRedis(t).newTopicHandle(t).configure(packed.newConfig())
	g := tp.createGroup()
	published := tp.publish(newNumberedMessages(backlog)...)
	tp.cluster.exceedMaxMemory(t)
	for _, broker := range tp.cluster.brokers {
		wait.Until(t, "the broker rejects publishes", func() bool {
			response, err := tryRPC(t, broker.Publish, tp.newPublishRequest(newMessage("probe")))
			published = append(published, mapSlice(response.GetResults(), (*pb.PublishResult).GetId)...)
			return err != nil
		})
	}

	var failed []*pb.Delivery
	for len(failed) < 1000 {
		received := g.pullUpTo(100)
		g.retryAfter(longDelay, received...)
		failed = append(failed, received...)
	}
	// Messages that the group has already read from the log are still delivered.
	for received := failed; len(received) > 0; failed = append(failed, received...) {
		if received = g.pullWithRequest(&pb.PullRequest{MaxMessages: 100, Wait: durationpb.New(0)}); len(received) > 0 {
			g.retryAfter(longDelay, received...)
		}
	}
	require.Less(t, len(failed), backlog/2)

	s := g.subscribeWithWindow(10000)
	g.requireNoExtraDelivery(s, 0)
	g.ack(failed...)
	require.Equal(t, published[len(failed):], getIDs(s.receive(len(published)-len(failed))))
}

func TestMaxMemoryExceededAllowsNewBrokersToDrain(t *testing.T) {
	t.Parallel()
	tp := startClusterWithOwnRedis(t).newTopicHandle(t).configure(packed.newConfig())
	g := tp.createGroup()
	published := tp.publish(newNumberedMessages(4)...)
	tp.cluster.exceedMaxMemory(t)
	for i := range tp.cluster.brokers {
		tp.cluster.brokers[i] = tp.cluster.startBroker(t)
	}

	require.Equal(t, published, getIDs(tp.follow(&pb.SubscribeRequest{}).receive(len(published))))
	s := g.subscribeWithWindow(1)
	for _, id := range published {
		received := s.receive(1)
		require.Equal(t, []string{id}, getIDs(received))
		g.ack(received...) // Acks alternate between the brokers.
	}
	g.waitForCounts(groupCounts{})
}

// exceedMaxMemory lowers maxmemory below the memory usage of every primary.
func (s *testCluster) exceedMaxMemory(t *testing.T) {
	t.Helper()
	for _, primary := range s.redis.Primaries() {
		require.NoError(t, primary.Client().ConfigSet(t.Context(), "maxmemory", "100kb").Err())
	}
}
