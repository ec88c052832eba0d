package behaviour

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/server"
)

// crashRecoveryTime exceeds the 5 s within which the deliveries of a broken stream are redelivered.
const crashRecoveryTime = 6 * time.Second

func TestSubscribeSendsHeartbeatsWhenIdle(t *testing.T) {
	tp, start := newTopic(t), time.Now()
	for _, s := range []*stream{tp.createGroup().subscribeWithWindow(1), tp.follow(&pb.SubscribeRequest{})} {
		select {
		case frame := <-s.frames:
			require.Equal(t, pb.Notice_NOTICE_HEARTBEAT, frame.GetNotice())
			requireElapsed(t, start, 9500*time.Millisecond)
		case <-time.After(waitTimeout):
			require.Fail(t, "timed out waiting for a heartbeat")
		}
	}
}

func TestSubscribeReadyFrameReportsAckTimeout(t *testing.T) {
	g := newTopic(t).createGroup(withAckTimeout(time.Minute))
	require.Equal(t, time.Minute, g.subscribeWithWindow(1).ready.GetAckTimeout().AsDuration())
	require.Equal(t, longDelay,
		g.subscribe(&pb.SubscribeRequest{AckTimeout: durationpb.New(longDelay)}).ready.GetAckTimeout().AsDuration())
}

func TestSubscribeLimitsDeliveriesToMaxInFlight(t *testing.T) {
	runOnAllVariants(t, func(_ *testing.T, tp *topic) {
		tp.publishInBatches(5, newNumberedMessages(20))
		g := tp.createGroup()
		s := g.subscribeWithWindow(3)
		inFlight := s.receive(3)
		g.requireNoExtraDelivery(s, 3)
		g.waitForCounts(groupCounts{ready: 17, inFlight: 3})
		// Acks alternate between brokers, so the stream's broker learns of some through events.
		for _, d := range inFlight {
			g.ack(d)
			s.receive(1)
			g.requireNoExtraDelivery(s, 3)
		}
	})
}

func TestSubscribeGrantsCreditOnceForDuplicateAck(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newNumberedMessages(10)...)
	g := tp.createGroup()
	s := g.subscribeWithWindow(2)
	first := s.receive(2)[0]
	g.ack(first, first)
	g.ack(first)
	g.ack(first)
	s.receive(1)
	g.requireNoExtraDelivery(s, 2)
}

func TestSubscribeLimitsSlowConsumerToOneInFlightMessage(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newNumberedMessages(100)...)
	g := tp.createGroup()
	s := g.subscribe(&pb.SubscribeRequest{})
	for range 3 {
		job := s.receive(1)
		tp.waitForDuration(1500 * time.Millisecond)
		g.requireNoExtraDelivery(s, 1)
		g.ack(job...)
	}
}

func TestSubscribeGrowsWindowForFastConsumer(t *testing.T) {
	t.Parallel()
	tp := dedicatedCluster.newTopicHandle(t)
	tp.publish(newNumberedMessages(5000)...)
	g := tp.createGroup()
	s := g.subscribe(&pb.SubscribeRequest{})
	for batch := s.receiveBatch(); len(batch) < 8; batch = s.receiveBatch() {
		g.ack(batch...)
	}
}

func TestSubscribeUsesMinInFlightAsMinimumWindow(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newNumberedMessages(20)...)
	g := tp.createGroup()
	s := g.subscribe(&pb.SubscribeRequest{MinInFlight: 5})
	s.receive(5)
	g.requireNoExtraDelivery(s, 5)
}

func TestSubscribeLimitsInFlightBytes(t *testing.T) {
	const n = 100
	tp := newTopic(t)
	tp.publishInBatches(10, slices.Repeat([]*pb.Message{newMessage(strings.Repeat("x", mib))}, n))
	g := tp.createGroup()
	s := g.subscribe(&pb.SubscribeRequest{MaxInFlight: n})
	receivedCount := len(s.receive(1))
	for { // Receive until a fetch leases nothing more to the stream.
		g.forceFetch()
		inFlightCount := int(g.getCounts().inFlight)
		if inFlightCount == receivedCount {
			break
		}
		receivedCount += len(s.receive(inFlightCount - receivedCount))
	}
	require.Less(t, receivedCount, n)
}

func TestSubscribeWindowExcludesRetryingMessages(t *testing.T) {
	runOnAllVariants(t, func(_ *testing.T, tp *topic) {
		tp.publish(newNumberedMessages(20)...)
		g := tp.createGroup()
		s := g.subscribeWithWindow(2)
		for range 10 {
			g.retryAfter(longDelay, s.receive(2)...)
		}
		g.waitForCounts(groupCounts{retrying: 20})
	})
}

func TestSubscribeEndsAfterMaxMessages(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publishInBatches(10, newNumberedMessages(40))
		g, auto := tp.createGroup(), tp.createGroup()
		require.Len(t, g.subscribe(&pb.SubscribeRequest{MaxMessages: 7, MaxInFlight: 100}).receiveAll(), 7)
		g.waitForCounts(groupCounts{ready: 33, inFlight: 7})
		require.Len(t, auto.subscribe(&pb.SubscribeRequest{MaxMessages: 7, AutoAck: true}).receiveAll(), 7)
		auto.waitForCounts(groupCounts{ready: 33})
		require.Len(t, tp.follow(&pb.SubscribeRequest{MaxMessages: 7}).receiveAll(), 7)
		for _, d := range g.pull(33) {
			require.EqualValues(t, 1, d.GetAttempt())
		}
	})
}

func TestSubscribeEndsWithOKAfterIdleTimeout(t *testing.T) {
	tp := newTopic(t)
	g := tp.createGroup()
	for _, name := range []string{g.name, ""} {
		start := time.Now()
		require.Empty(t,
			tp.follow(&pb.SubscribeRequest{Group: name, IdleTimeout: durationpb.New(shortDelay)}).receiveAll())
		requireElapsed(t, start, shortDelay)
	}
}

func TestSubscribeKeepsLeasesAfterNormalEnd(t *testing.T) {
	t.Parallel()
	tp := dedicatedCluster.newTopicHandle(t)
	tp.publish(newNumberedMessages(2)...)
	g := tp.createGroup(minimalBackoff)
	inFlight := g.subscribe(&pb.SubscribeRequest{MaxMessages: 1}).receiveAll()
	inFlight = append(
		inFlight,
		g.subscribe(&pb.SubscribeRequest{IdleTimeout: durationpb.New(4 * time.Second)}).receiveAll()...)
	require.Len(t, inFlight, 2)
	require.Empty(t, g.pullWithRequest(&pb.PullRequest{Wait: durationpb.New(crashRecoveryTime)}))
	require.Empty(t, g.extendWithRequest(&pb.ExtendRequest{}, inFlight...))
	g.ack(inFlight...)
	g.waitForCounts(groupCounts{})
}

func TestSubscribeAutoAckSettlesOnSend(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publishInBatches(50, newNumberedMessages(200, withKeyCount(20)))
		g := tp.createGroup(minimalBackoff)
		s := g.subscribe(&pb.SubscribeRequest{AutoAck: true})
		received := s.receive(200)
		s.cancel()
		require.ElementsMatch(t, published, getIDs(received))
		require.Empty(t, received[0].GetAckToken())
		requireKeyOrder(t, received)
		g.waitForCounts(groupCounts{})
		g.requireNoDelivery()
	})
}

func TestDrainRedeliversNoInFlightMessage(t *testing.T) {
	t.Parallel()
	s := startCluster(t, dedicatedCluster.redis, func(c *server.Config) { c.DrainTimeout = 5 * time.Second })
	stopping, running := s.brokers[0], s.brokers[1]
	s.brokers[0] = running
	tp := s.newTopicHandle(t)
	tp.publish(newNumberedMessages(4)...)
	g := tp.createGroup(minimalBackoff)
	drainedStream := openStream(t, stopping, &pb.SubscribeRequest{Topic: tp.name, Group: g.name, MaxInFlight: 2})
	cancelledStream := openStream(t, stopping, &pb.SubscribeRequest{Topic: tp.name, Group: g.name, MaxInFlight: 1})
	inFlight := append(drainedStream.receive(2), cancelledStream.receive(1)...)

	var stopped sync.WaitGroup
	defer stopped.Wait()
	stopped.Go(stopping.Stop)
	drainedStream.requireNotice(pb.Notice_NOTICE_DRAIN)
	mustCallRPC(t, stopping.Ack, &pb.AckRequest{Topic: tp.name, Group: g.name, AckTokens: getTokens(inFlight[0])})
	cancelledStream.requireNotice(pb.Notice_NOTICE_DRAIN)
	cancelledStream.cancel()
	more, err := drainedStream.waitForEnd()
	draining.requireMatch(t, err)
	require.Empty(t, more, "a draining broker sends no more deliveries")

	g.ack(g.pull(1)...)
	require.Empty(t, g.pullWithRequest(&pb.PullRequest{Wait: durationpb.New(crashRecoveryTime)}))
	require.Empty(t, g.extendWithRequest(&pb.ExtendRequest{}, inFlight[1:]...))
	g.ack(inFlight[1:]...)
	g.waitForCounts(groupCounts{})
}
