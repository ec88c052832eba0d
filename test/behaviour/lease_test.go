package behaviour

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestAckTimeoutRedeliversMessage(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("job"))
		byRequest := tp.createGroup(minimalBackoff)
		byGroup := tp.createGroup(minimalBackoff, withAckTimeout(shortDelay))

		start := time.Now()
		first := byRequest.pullWithShortTimeout()
		byRequest.requireNextDelivery("job", 2)
		requireElapsed(t, start, shortDelay)
		byRequest.requireStaleTokens(first)

		start = time.Now()
		s := byGroup.subscribeWithWindow(1)
		require.EqualValues(t, 2, s.receive(2)[1].GetAttempt(), "a timeout also restores the stream's credit")
		requireElapsed(t, start, shortDelay)
	})
}

func TestAckTimeoutOfRequestOverridesGroup(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newNumberedMessages(2)...)
	g := tp.createGroup(minimalBackoff, withAckTimeout(shortDelay))
	g.pullWithRequest(&pb.PullRequest{AckTimeout: durationpb.New(longDelay)})
	g.subscribe(&pb.SubscribeRequest{AckTimeout: durationpb.New(longDelay)}).receive(1)
	require.Empty(t, g.pullWithRequest(&pb.PullRequest{Wait: durationpb.New(5 * shortDelay)}))
}

func TestExtendResetsDeadline(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("job"))
		g := tp.createGroup()
		inFlight := g.pullWithRequest(&pb.PullRequest{AckTimeout: durationpb.New(longDelay)})
		extend := func(request *pb.ExtendRequest, expected time.Duration) {
			t.Helper()
			start := tp.createTimeBarrier()
			require.Empty(t, g.extendWithRequest(request, inFlight...))
			require.WithinRange(t, g.listUnsettled()[0].GetDueTime().AsTime(), start.Add(expected),
				tp.createTimeBarrier().Add(expected))
		}
		extend(&pb.ExtendRequest{}, longDelay)
		extend(&pb.ExtendRequest{Duration: durationpb.New(9 * longDelay)}, 9*longDelay)
		extend(&pb.ExtendRequest{}, longDelay)
	})
}

func TestExtendAffectsOnlyListedDeliveries(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		tp.publish(newNumberedMessages(3)...)
		g := tp.createGroup(minimalBackoff)
		inFlight := g.pull(3)
		require.Empty(t, g.extendWithRequest(&pb.ExtendRequest{Duration: durationpb.New(shortDelay)}, inFlight[1]))
		g.requireNextDelivery(getPayload(inFlight[1]), 2)
		g.requireNoDelivery()
	})
}

func TestExtendKeepsLeasePastAckTimeout(t *testing.T) {
	t.Parallel()
	tp := dedicatedCluster.newTopicHandle(t)
	tp.publish(newNumberedMessages(2)...)
	g := tp.createGroup(minimalBackoff)
	inFlight := g.subscribe(&pb.SubscribeRequest{
		MaxMessages: 2,
		MaxInFlight: 2,
		AckTimeout:  durationpb.New(5 * time.Second),
	}).receiveAll()
	require.Empty(t, g.extendWithRequest(&pb.ExtendRequest{Duration: durationpb.New(longDelay)}, inFlight[0]))
	g.requireNextDelivery(getPayload(inFlight[1]), 2)
	g.requireNoDelivery()
}

func TestAckRenewsLaterLeases(t *testing.T) {
	dedicatedCluster.runOnVariants(t, allVariants, func(t *testing.T, tp *topic) {
		const n, timeout = 16, 5 * time.Second
		tp.publishInBatches(2, newNumberedMessages(n))
		g := tp.createGroup(minimalBackoff)
		s := g.subscribe(&pb.SubscribeRequest{MaxInFlight: n, AckTimeout: durationpb.New(timeout)})
		for _, d := range s.receive(n) {
			tp.waitForDuration(timeout * 3 / 2 / n)
			g.ack(d)
		}
		g.requireNoExtraDelivery(s, 0)
		require.Zero(t, g.getStats().GetRetried())
	})
}

func TestAckDoesNotRenewEarlierLeases(t *testing.T) {
	t.Parallel()
	tp := dedicatedCluster.newTopicHandle(t)
	tp.publish(newMessage("unsettled"))
	g := tp.createGroup(minimalBackoff)
	s := g.subscribe(&pb.SubscribeRequest{MaxInFlight: 2, AckTimeout: durationpb.New(time.Second)})
	s.receive(1)
	wait.UntilEqual(t, "unsettled", func() string {
		tp.publish(newMessage("handled"))
		d := s.receive(1)[0]
		g.ack(d)
		return getPayload(d)
	})
}

func TestSubscribeCancellationRedeliversBeforeAckTimeout(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newNumberedMessages(10)...)
		g := tp.createGroup(withAckTimeout(longDelay), withBackoff(longDelay))
		s := g.subscribeWithWindow(10)
		inFlight := s.receive(10)
		g.ack(inFlight[:4]...)
		s.cancel()
		redelivered := g.pull(6)
		require.ElementsMatch(t, getIDs(inFlight[4:]), getIDs(redelivered))
		require.EqualValues(t, 2, redelivered[0].GetAttempt())
		g.waitForCounts(groupCounts{inFlight: 6})
	})
}

func TestBackoffAppliesFromSecondCrash(t *testing.T) {
	tp := newTopic(t)
	id := tp.publish(newMessage("poison"))[0]
	g := tp.createGroup(withBackoff(longDelay))
	for range 2 {
		s := g.subscribeWithWindow(1)
		s.receive(1)
		s.cancel()
	}
	wait.Until(t, "the message is retrying with backoff", func() bool {
		s := g.getMessageStatus(id)
		return s.GetState() == pb.MessageState_MESSAGE_STATE_RETRYING &&
			time.Until(s.GetDueTime().AsTime()) > longDelay/2
	})
}

func TestAckAcceptsTokenOfCancelledStream(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newMessage("job"))
	g := tp.createGroup()
	s := g.subscribeWithWindow(1)
	inFlight := s.receive(1)
	s.cancel()
	wait.UntilEqual(t, 0, func() int32 { return g.getStats().GetSubscribers() })
	g.ack(inFlight...)
	g.waitForCounts(groupCounts{})
}

func TestAckTimeoutOfLastAttemptCreatesDeadLetter(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("hangs"))
		g := tp.createGroup(minimalBackoff, withMaxAttempts(3))
		for range 3 {
			g.pullWithShortTimeout()
		}
		g.waitForCounts(groupCounts{dead: 1})
		deadLetter := g.listDeadLetters()[0]
		require.EqualValues(t, 3, deadLetter.GetDelivery().GetAttempt())
		require.Contains(t, deadLetter.GetReason(), "ack_timeout")
	})
}

func TestPoisonMessageIsOnlyDeadLetter(t *testing.T) {
	t.Parallel()
	for _, limit := range []int32{1, 3} {
		t.Run(fmt.Sprint("max_attempts ", limit), func(t *testing.T) {
			sharedCluster.runOnVariants(t, []topicVariant{packed, partitioned}, func(t *testing.T, tp *topic) {
				const n = 6
				poison := tp.publish(newNumberedMessages(n, withKeyCount(n))...)[0]
				g := tp.createGroup(minimalBackoff, withMaxAttempts(limit))
				g.runCrashingWorker(n, poison)
				require.Equal(t, []string{poison}, getIDs(g.listDeadDeliveries()))
				require.EqualValues(t, n-1, g.getStats().GetAcked())
			})
		})
	}
}

// runCrashingWorker consumes the group with max_in_flight set to window, until only dead letters remain. The worker
// receives all of its leased messages before it handles any. If they include one of poisonIDs it crashes and restarts;
// otherwise it acknowledges them.
func (g *group) runCrashingWorker(window int32, poisonIDs ...string) {
	g.t.Helper()
	var workerName string
	subscribe := func() *stream {
		workerName = newUniqueName("worker")
		return g.subscribe(&pb.SubscribeRequest{SubscriberName: workerName, MaxInFlight: window})
	}
	s := subscribe()
	wait.Until(g.t, "only dead letters remain", func() bool {
		leased := slices.DeleteFunc(g.listUnsettled(), func(message *pb.Unsettled) bool {
			return message.GetState() != pb.MessageState_MESSAGE_STATE_IN_FLIGHT || message.GetHolder() != workerName
		})
		batch := s.receive(len(leased))
		if slices.ContainsFunc(batch, func(d *pb.Delivery) bool { return slices.Contains(poisonIDs, d.GetId()) }) {
			s.cancel()
			// Restart after the redelivery delay, so that old and new messages can share a batch.
			wait.UntilEqual(g.t, 0, func() int64 { return g.getCounts().inFlight })
			s = subscribe()
		} else if len(batch) > 0 {
			g.ack(batch...)
		}
		counts := g.getCounts()
		return counts == groupCounts{dead: counts.dead}
	})
}
