package behaviour

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestSettleHandlesEachMessageOfBatchIndependently(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newNumberedMessages(100)...)
		g := tp.createGroup()
		deliveries := g.pull(100)
		g.ack(deliveries[:40]...)
		g.nack(reject, deliveries[40:45]...)
		g.retryAfter(longDelay, deliveries[45:55]...)
		g.nack(release, deliveries[55:70]...)
		g.waitForCounts(groupCounts{ready: 15, inFlight: 30, retrying: 10, dead: 5})
		require.ElementsMatch(t, getIDs(deliveries[55:70]), getIDs(g.consume(15)))
		g.requireNoDelivery()
	})
}

func TestAckIsIdempotent(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newNumberedMessages(2)...)
		g := tp.createGroup()
		for i, d := range g.pull(2) {
			g.ack(d, d)
			g.ack(d)
			g.requireStaleTokens(d)
			g.waitForCounts(groupCounts{inFlight: int64(1 - i)})
			require.EqualValues(t, i+1, g.getStats().GetAcked())
		}
	})
}

func TestNackCountsDuplicateTokenOnce(t *testing.T) {
	runOnBothLayouts(t, func(_ *testing.T, tp *topic) {
		tp.publish(newNumberedMessages(3)...)
		g := tp.createGroup()
		deliveries := g.pull(3)
		g.nackWithRequest(&pb.NackRequest{Delay: durationpb.New(longDelay)}, deliveries[0], deliveries[0])
		g.nackWithRequest(&pb.NackRequest{Action: release}, deliveries[1], deliveries[1])
		g.nackWithRequest(&pb.NackRequest{Action: reject}, deliveries[2], deliveries[2])
		g.waitForCounts(groupCounts{ready: 1, retrying: 1, dead: 1})
	})
}

func TestAckAfterLeaseEndsCompletesMessage(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		for name, endLease := range map[string]func(*group) *pb.Delivery{
			"waiting for a retry": func(g *group) *pb.Delivery {
				d := g.pull(1)[0]
				g.retryAfter(longDelay, d)
				return d
			},
			"released": func(g *group) *pb.Delivery {
				d := g.pull(1)[0]
				g.nack(release, d)
				return d
			},
			"timed out": func(g *group) *pb.Delivery {
				d := g.pullWithShortTimeout()
				wait.UntilEqual(t, 0, func() int64 { return g.getCounts().inFlight })
				return d
			},
			"due for a retry": func(g *group) *pb.Delivery {
				d := g.pull(1)[0]
				g.retryAfter(0, d)
				g.waitForCounts(groupCounts{ready: 2})
				return d
			},
		} {
			t.Log(name)
			tp.purge()
			tp.publish(newKeyedMessage("k", "late"), newKeyedMessage("k", "behind"))
			g := tp.createGroup()
			g.ack(endLease(g))
			g.waitForCounts(groupCounts{ready: 1})
			g.ack(g.requireNextDelivery("behind", 1))
			g.requireNoDelivery()
		}
	})
}

func TestAckAfterTimeoutKeepsKeyLockedForCurrentConsumer(t *testing.T) {
	runOnAllVariants(t, func(_ *testing.T, tp *topic) {
		tp.publish(newKeyedMessage("k", "first"), newKeyedMessage("k", "second"))
		g := tp.createGroup(minimalBackoff)
		late := g.pullWithShortTimeout()
		current := g.requireNextDelivery("first", 2)
		g.ack(late)
		g.requireNoDelivery()
		g.nackWithRequest(&pb.NackRequest{}, current) // Already acknowledged: no retry.
		g.ack(g.requireNextDelivery("second", 1))
		g.waitForCounts(groupCounts{})
		g.requireNoDelivery()
	})
}

func TestNackAndExtendActOnlyOnCurrentDelivery(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("job"))
		g := tp.createGroup(minimalBackoff)
		released := g.requireNextDelivery("job", 1)
		g.nack(release, released)
		g.requireStaleTokens(released)
		retried := g.requireNextDelivery("job", 1)
		g.nack(retry, retried)
		rejected := g.requireNextDelivery("job", 2)
		g.nack(reject, rejected)
		g.redrive()
		current := g.requireNextDelivery("job", 1)

		g.requireStaleTokens(released, retried, rejected)
		require.Equal(t, getTokens(retried), g.extendWithRequest(&pb.ExtendRequest{}, retried, current))
		require.Equal(t, getTokens(released),
			g.nackWithRequest(&pb.NackRequest{Delay: durationpb.New(longDelay)}, current, released))
		g.waitForCounts(groupCounts{retrying: 1})
	})
}

func TestNackWithStaleTokenLosesNothingAfterTrim(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup(minimalBackoff)
		tp.publish(newMessage("job"))
		late := g.pullWithShortTimeout()
		current := g.requireNextDelivery("job", 2)
		wait.UntilEqual(t, 0, tp.getStoredCount)
		g.requireStaleTokens(late)
		g.requireStaleTokens(late)
		require.Equal(t, groupCounts{inFlight: 1}, g.getCounts())
		g.nack(retry, current)
		g.requireNextDelivery("job", 3)
	}, noRetention)
}

func TestSettleRejectsRequestWithMalformedOrOtherGroupToken(t *testing.T) {
	tp := newTopic(t)
	other := sharedCluster.newTopicHandle(t)
	tp.publish(newMessage("job"))
	other.publish(newMessage("job"))
	g := tp.createGroup()
	valid := g.pull(1)[0].GetAckToken()
	invalid := []string{
		"", "nonsense", valid[:len(valid)-2], valid + valid, strings.Repeat("A", len(valid)),
		tp.createGroup().pull(1)[0].GetAckToken(), other.newGroupHandle(g.name).pull(1)[0].GetAckToken(),
	}
	for _, token := range invalid {
		both := []string{valid, token}
		requireRPCError(t, invalidToken, tp.nextBroker().Ack,
			&pb.AckRequest{Topic: tp.name, Group: g.name, AckTokens: both})
		requireRPCError(t, invalidToken, tp.nextBroker().Nack,
			&pb.NackRequest{Topic: tp.name, Group: g.name, AckTokens: both})
		requireRPCError(t, invalidToken, tp.nextBroker().Extend,
			&pb.ExtendRequest{Topic: tp.name, Group: g.name, AckTokens: both})
	}
	require.Equal(t, groupCounts{inFlight: 1}, g.getCounts())
}

func TestNackRetryCountsAttemptAndAppliesDelay(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("job"))
		g := tp.createGroup(withBackoff(longDelay))
		first, start := g.requireNextDelivery("job", 1), time.Now()
		g.retryAfter(shortDelay, first)
		second := g.requireNextDelivery("job", 2)
		requireElapsed(t, start, shortDelay)
		g.retryAfter(0, second)
		g.requireNextDelivery("job", 3)
		require.EqualValues(t, 2, g.getStats().GetRetried())
	})
}

func TestBackoffDoublesWithJitterUpToMaximum(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newMessage("job"))
	for i, backoff := range []time.Duration{longDelay, 2 * longDelay, 4 * longDelay, 5 * longDelay, 5 * longDelay} {
		g := tp.createGroup(
			&pb.GroupConfig{MinBackoff: durationpb.New(longDelay), MaxBackoff: durationpb.New(5 * longDelay)})
		for range i {
			g.retryAfter(0, g.pull(1)...)
		}
		last, start := g.pull(1), tp.createTimeBarrier()
		g.nack(retry, last...)
		due := g.listUnsettled()[0].GetDueTime().AsTime()
		require.WithinRange(t, due, start.Add(backoff), tp.createTimeBarrier().Add(min(backoff+backoff/5, 5*longDelay)),
			"after attempt %d", i+1)
	}
}

func TestBackoffJitterSpreadsRetriesOfOneBatch(t *testing.T) {
	tp := newTopic(t)
	tp.publishInBatches(1, newNumberedMessages(20))
	g := tp.createGroup(
		&pb.GroupConfig{MinBackoff: durationpb.New(longDelay), MaxBackoff: durationpb.New(2 * longDelay)})
	g.nack(retry, g.pull(20)...)
	due := mapSlice(g.listUnsettled(), func(u *pb.Unsettled) int64 { return u.GetDueTime().GetSeconds() })
	require.Greater(t, slices.Max(due)-slices.Min(due), int64(45), "spread in seconds")
}

func TestNackReleaseCountsNoAttempt(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("job"))
		g := tp.createGroup(withMaxAttempts(2),
			withBackoff(longDelay))
		for range 3 {
			g.nack(release, g.requireNextDelivery("job", 1))
		}
		g.retryAfter(0, g.requireNextDelivery("job", 1))
		for range 3 {
			g.nack(release, g.requireNextDelivery("job", 2))
		}
		require.EqualValues(t, 1, g.getStats().GetRetried())
	})
}

func TestMaxAttemptsUnlimitedCreatesNoDeadLetter(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newKeyedMessage("k", "failing"), newKeyedMessage("k", "behind"))
	g := tp.createGroup(minimalBackoff, withMaxAttempts(-1))
	for attempt := range int32(12) {
		g.nack(retry, g.requireNextDelivery("failing", attempt+1))
	}
	require.Zero(t, g.getCounts().dead)
}
