package behaviour

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// sufficientTTL is long enough to pull a message before it expires, even on a loaded machine.
const sufficientTTL = 5 * time.Second

func newMessageWithTTL(ttl time.Duration, key, payload string) *pb.Message {
	return &pb.Message{Key: key, Text: payload, Ttl: durationpb.New(ttl)}
}

func (g *group) getExpiredCount() int64 { return g.getStats().GetExpired() }

func TestTTLExpiredMessageIsCountedAndNotDelivered(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publish(newMessageWithTTL(time.Millisecond, "k", "stale"),
			newMessageWithTTL(longDelay, "k", "fresh"), newMessageWithTTL(0, "", "no ttl"),
			newMessageWithTTL(time.Millisecond, "", "stale"))
		tp.createTimeBarrier()
		for _, g := range []*group{tp.createGroup(), tp.createGroup()} {
			require.ElementsMatch(t, published[1:3], getIDs(g.consume(2)))
			g.requireNoDelivery()
			g.waitForCounts(groupCounts{})
			require.EqualValues(t, 2, g.getExpiredCount())
			require.EqualValues(t, 2, g.getStats().GetAcked())
			g.waitForState(published[0], pb.MessageState_MESSAGE_STATE_DONE)
		}
		follower := tp.follow(&pb.SubscribeRequest{})
		require.ElementsMatch(t, published[1:3], getIDs(follower.receive(2)))
		tp.requireCaughtUp(follower)
	})
}

func TestPullSkipsAnyNumberOfExpiredMessages(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		tp.publishInBatches(500,
			newNumberedMessages(3000, func(_ int, m *pb.Message) { m.Ttl = durationpb.New(time.Millisecond) }))
		tp.publish(newMessage("fresh"))
		tp.createTimeBarrier()
		g := tp.createGroup()
		g.requireNextDelivery("fresh", 1)
		wait.UntilEqual(t, 3000, g.getExpiredCount)
	})
}

func TestTTLStartsAtDueTime(t *testing.T) {
	dedicatedCluster.runOnVariants(t, layoutVariants, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publish(&pb.Message{Text: "stale", Delay: durationpb.New(shortDelay), Ttl: durationpb.New(time.Millisecond)})
		wait.UntilEqual(t, 1, tp.getStoredCount)
		tp.publish(&pb.Message{
			Text:  "fresh",
			Delay: durationpb.New(sufficientTTL + shortDelay),
			Ttl:   durationpb.New(sufficientTTL),
		})
		tp.createTimeBarrier()
		g.requireNextDelivery("fresh", 1)
		require.EqualValues(t, 1, g.getExpiredCount())
	})
}

func TestTTLExpiresRetryingAndKeyQueuedMessages(t *testing.T) {
	dedicatedCluster.runOnVariants(t, layoutVariants, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publish(newMessageWithTTL(sufficientTTL, "k", "retried"), newMessageWithTTL(sufficientTTL, "k", "queued"),
			newKeyedMessage("k", "last"))
		g.retryAfter(sufficientTTL, g.requireNextDelivery("retried", 1))
		g.requireNextDelivery("last", 1)
		g.waitForCounts(groupCounts{inFlight: 1})
		require.EqualValues(t, 2, g.getExpiredCount())
	})
}
