package behaviour

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// publishWhenAccepted retries a publish until it succeeds, and returns the ids.
func (tp *topic) publishWhenAccepted(messages ...*pb.Message) (ids []string) {
	tp.t.Helper()
	wait.UntilEqual(tp.t, "OK", func() string {
		response, err := tryRPC(tp.t, tp.nextBroker().Publish, tp.newPublishRequest(messages...))
		if err != nil {
			return err.Error()
		}
		ids = getResultIDs(response.GetResults())
		return "OK"
	})
	return ids
}

// runOnFailedStates runs test on a 1 MiB WHEN_FULL_DROP_OLDEST topic of each layout, for each way in which a Nack
// stores a message outside the log.
func runOnFailedStates(t *testing.T, test func(t *testing.T, tp *topic, fail func(*group, ...*pb.Delivery))) {
	t.Helper()
	t.Parallel()
	for name, fail := range map[string]func(*group, ...*pb.Delivery){
		"dead letters": func(g *group, batch ...*pb.Delivery) { g.nack(reject, batch...) },
		"retries":      func(g *group, batch ...*pb.Delivery) { g.retryAfter(longDelay, batch...) },
	} {
		t.Run(name, func(t *testing.T) {
			runOnBothLayouts(t, func(t *testing.T, tp *topic) { test(t, tp, fail) }, withMaxBytes(mib), dropOldest)
		})
	}
}

func TestDropOldestDropsAndCountsOldestFailedMessages(t *testing.T) {
	runOnFailedStates(t, func(t *testing.T, tp *topic, fail func(*group, ...*pb.Delivery)) {
		const messageCount = 25
		g := tp.createGroup()
		var published []string
		for range messageCount {
			published = append(published, tp.publish(newIncompressibleMessage(100*kib))...)
			fail(g, g.pull(1)...)
			tp.createTimeBarrier()
		}
		tp.publish(newMessage("marker"))
		require.LessOrEqual(t, tp.getStoredBytes(), int64(mib))

		retained := append(g.listDeadDeliveries(), mapSlice(g.listUnsettled(), (*pb.Unsettled).GetDelivery)...)
		require.NotEmpty(t, retained)
		droppedCount := messageCount - len(retained)
		require.Equal(t, published[droppedCount:], getIDs(retained), "the newest messages are retained")
		require.EqualValues(t, droppedCount, g.getStats().GetDropped())
	})
}

func TestDropOldestDropsFailedMessagesBeforeNewerMessagesOfOtherGroup(t *testing.T) {
	runOnFailedStates(t, func(t *testing.T, tp *topic, fail func(*group, ...*pb.Delivery)) {
		failing, healthy := tp.createGroup(), tp.createGroup()
		for range 8 {
			tp.publish(newIncompressibleMessage(100 * kib))
			healthy.consume(1)
			fail(failing, failing.pull(1)...)
		}
		tp.createTimeBarrier()

		expected := tp.publishAndRecord(1, newIncompressibleMessages(6, 100*kib))
		require.Zero(t, healthy.getStats().GetDropped())
		healthy.consumeAll(6, expected)
	})
}

func TestDropOldestUnlocksKeyOfDroppedRetry(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		first, second := newIncompressibleMessage(600*kib), newIncompressibleMessage(600*kib)
		first.Key, second.Key = "k", "k"
		tp.publish(first)
		dropped := g.pull(1)
		g.retryAfter(longDelay, dropped...)

		require.Equal(t, tp.publish(second), getIDs(g.consume(1)))
		g.requireInvalidatedTokens(groupCounts{}, dropped...)
	}, withMaxBytes(mib), dropOldest)
}

func TestTTLFreesCapacityWithoutSubscriber(t *testing.T) {
	t.Parallel()
	const messageCount, messageSize = 10, 100 * kib
	limits := map[string]*pb.TopicConfig{"max_messages": withMaxMessages(messageCount), "max_bytes": withMaxBytes(mib)}
	for setting, limit := range limits {
		for _, groupCount := range []int{0, 2} {
			t.Run(fmt.Sprintf("%s, %d groups", setting, groupCount), func(t *testing.T) {
				runOnBothLayouts(t, func(t *testing.T, tp *topic) {
					groups := make([]*group, groupCount)
					for i := range groups {
						groups[i] = tp.createGroup()
					}
					expiring := newIncompressibleMessages(messageCount, messageSize)
					for _, message := range expiring {
						message.Ttl = durationpb.New(shortDelay)
					}
					tp.publishInBatches(2, expiring)

					published := tp.publishWhenAccepted(newIncompressibleMessages(messageCount, messageSize)...)
					require.Zero(t, tp.describe().GetStats().GetDropped())
					for _, g := range groups {
						wait.UntilEqual(t, messageCount, g.getExpiredCount)
						require.Equal(t, published, getIDs(g.consume(messageCount)))
						require.Zero(t, g.getStats().GetDropped())
					}
				}, limit)
			})
		}
	}
}

func TestTTLFreesCapacityOfRetryingMessageWithoutSubscriber(t *testing.T) {
	dedicatedCluster.runOnVariants(t, layoutVariants, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		expiring := newIncompressibleMessage(600 * kib)
		expiring.Ttl = durationpb.New(sufficientTTL)
		tp.publish(expiring)
		g.retryAfter(longDelay, g.pull(1)...)

		tp.waitForDuration(sufficientTTL)
		tp.publishWhenAccepted(newIncompressibleMessage(600 * kib))
		g.waitForCounts(groupCounts{ready: 1})
		require.EqualValues(t, 1, g.getExpiredCount())
	}, withMaxBytes(mib))
}

func TestTTLDoesNotRemoveUnexpiredMessagesOfSameBatch(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		published := tp.publish(newMessageWithTTL(time.Millisecond, "", "expired"), newMessage("no ttl"),
			newMessageWithTTL(longDelay, "", "long ttl"), newMessageWithTTL(time.Millisecond, "", "expired"))
		tp.createTimeBarrier()
		requireRPCError(t, topicFull, tp.nextBroker().Publish, tp.newPublishRequest(newNumberedMessages(3)...))
		require.Equal(t, published[1:3], getIDs(g.consume(2)))
	}, withMaxMessages(4))
}
