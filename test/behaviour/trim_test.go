package behaviour

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

var noRetention = &pb.TopicConfig{History: durationpb.New(0)}

func TestTrimRemovesOnlyMessagesSettledByEveryGroup(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		fast, slow := tp.createGroup(), tp.createGroup()
		published := tp.publishInBatches(1, newNumberedMessages(10))
		fast.consume(10)
		inFlight := slow.pull(6)
		slow.ack(slices.Delete(slices.Clone(inFlight), 3, 4)...)
		wait.Until(t, "the first three messages are trimmed", func() bool { return tp.getStoredCount() <= 7 })

		slow.nack(release, inFlight[3])
		require.ElementsMatch(t, append(published[6:], inFlight[3].GetId()), getIDs(slow.consume(5)))
		wait.UntilEqual(t, 0, tp.getStoredCount)
		require.Zero(t, tp.getStoredBytes())
	}, noRetention)
}

func TestTrimKeepsMessagesQueuedBehindKey(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publish(newKeyedMessage("k", "settled"))
		waiting := tp.publishInBatches(1, []*pb.Message{
			newKeyedMessage("k", "head"),
			newKeyedMessage("k", "2"),
			newKeyedMessage("k", "3"),
		})[1:]
		g.consume(1)
		head := g.requireNextDelivery("head", 1)
		g.retryAfter(longDelay, head)
		g.requireNoDelivery()
		wait.Until(t, "the settled and retrying messages are trimmed", func() bool { return tp.getStoredCount() <= 2 })
		g.ack(head)
		require.Equal(t, waiting, getIDs(g.consume(2)))
	}, noRetention)
}

func TestTrimResumesAfterSlowGroupIsDeleted(t *testing.T) {
	tp := newTopic(t).configure(noRetention)
	g, slow := tp.createGroup(), tp.createGroup()
	tp.publish(newNumberedMessages(10)...)
	g.consume(10)
	slow.delete()
	wait.UntilEqual(t, 0, tp.getStoredCount)
}

func TestTrimKeepsSettledMessagesForRetentionPeriod(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g, start := tp.createGroup(), time.Now()
		tp.publish(newNumberedMessages(9, withKeyCount(9), withAllPriorities)...)
		g.consume(9)
		wait.Until(t, "a message is trimmed", func() bool { return tp.getStoredCount() < 9 })
		requireElapsed(t, start, 2*time.Second)
		wait.UntilEqual(t, 0, tp.getStoredCount)
	}, &pb.TopicConfig{History: durationpb.New(2 * time.Second)})
}

func TestTrimOfTopicWithoutGroupRequiresHistorySetting(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		tp.publishInBatches(1, newNumberedMessages(5))
		require.Contains(t,
			requireRPCError(t, topicFull, tp.nextBroker().Publish, tp.newPublishRequest(newMessage("more"))),
			"max_messages")
		require.EqualValues(t, 5, tp.getStoredCount())
		tp.configure(noRetention)
		wait.UntilEqual(t, 0, tp.getStoredCount)
	}, withMaxMessages(5))
}

func TestTrimLimitsOnlyDefaultRetentionTo64MiB(t *testing.T) {
	t.Parallel()
	const n = 70
	batch := slices.Repeat([]*pb.Message{newIncompressibleMessage(mib)}, n)
	set, unset := sharedCluster.newTopicHandle(t).
		configure(packed.newConfig(), &pb.TopicConfig{History: durationpb.New(longDelay)}),
		sharedCluster.newTopicHandle(t).
			configure(packed.newConfig())
	for _, tp := range []*topic{set, unset} {
		defer tp.delete()
		g := tp.createGroup()
		tp.publishInBatches(1, batch)
		g.seek(latest)
	}
	wait.Until(t, "at most 64 MiB is stored", func() bool { return unset.getStoredBytes() <= 64*mib })
	require.Greater(t, unset.getStoredCount(), int64(48))
	require.EqualValues(t, n, set.getStoredCount())
}
