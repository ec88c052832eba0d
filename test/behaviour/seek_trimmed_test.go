package behaviour

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// retryCopyStates maps a state to a function that moves an in-flight delivery into it. In each state the message is
// unsettled and stored outside the log, so its log entry can be trimmed.
var retryCopyStates = map[string]func(*group, *pb.Delivery){
	"retrying":     func(g *group, d *pb.Delivery) { g.retryAfter(longDelay, d) },
	"retry is due": func(g *group, d *pb.Delivery) { g.retryAfter(0, d) },
	"retry in flight": func(g *group, d *pb.Delivery) {
		g.retryAfter(0, d)
		g.requireNextDelivery(getPayload(d), 2)
	},
	"redriven": func(g *group, d *pb.Delivery) {
		g.nack(reject, d)
		require.EqualValues(g.t, 1, g.redrive())
	},
}

// runOnRetryCopyStates runs test for every entry of retryCopyStates on every topic variant.
func runOnRetryCopyStates(
	t *testing.T,
	test func(t *testing.T, tp *topic, enterState func(*group, *pb.Delivery)),
	settings ...*pb.TopicConfig,
) {
	t.Helper()
	t.Parallel()
	for name, enterState := range retryCopyStates {
		t.Run(name, func(t *testing.T) {
			runOnAllVariants(t, func(t *testing.T, tp *topic) { test(t, tp, enterState) }, settings...)
		})
	}
}

func (g *group) seekToTime(target time.Time) {
	g.t.Helper()
	request := &pb.SeekGroupRequest{Topic: g.topic.name, Group: g.name, StartTime: timestamppb.New(target)}
	mustCallRPC(g.t, g.topic.nextBroker().SeekGroup, request)
}

func TestSeekGroupRedeliversTrimmedUnsettledMessageInKeyOrder(t *testing.T) {
	runOnRetryCopyStates(t, func(t *testing.T, tp *topic, enterState func(*group, *pb.Delivery)) {
		g := tp.createGroup()
		beforePublish := tp.createTimeBarrier()
		for _, seek := range []func(){
			func() { g.seek(earliest) },
			func() { g.seekToTime(beforePublish) },
			func() { g.seek(earliest); g.seek(earliest) },
		} {
			id := tp.publish(newKeyedMessage("k", "trimmed"))[0]
			oldDelivery := g.requireNextDelivery("trimmed", 1)
			enterState(g, oldDelivery)
			wait.UntilEqual(t, 0, tp.getStoredCount)
			tp.publish(newKeyedMessage("k", "in the log"))

			seek()
			require.Equal(t, groupCounts{ready: 2}, g.getCounts())
			g.requireInvalidatedTokens(groupCounts{ready: 2}, oldDelivery)
			redelivered := g.requireNextDelivery("trimmed", 1)
			require.Equal(t, id, redelivered.GetId())
			g.requireNoDelivery()
			g.ack(redelivered)
			g.ack(g.requireNextDelivery("in the log", 1))
			g.waitForCounts(groupCounts{})
			wait.UntilEqual(t, 0, tp.getStoredBytes)
		}
	}, noRetention)
}

func TestSeekGroupSkipsTrimmedUnsettledMessageBeforeTarget(t *testing.T) {
	runOnRetryCopyStates(t, func(t *testing.T, tp *topic, enterState func(*group, *pb.Delivery)) {
		g := tp.createGroup()
		for _, seek := range []func(){
			func() { g.seek(latest) },
			func() { g.seekToTime(tp.createTimeBarrier()) },
		} {
			tp.publish(newKeyedMessage("k", "skipped"))
			enterState(g, g.requireNextDelivery("skipped", 1))
			wait.UntilEqual(t, 0, tp.getStoredCount)

			seek()
			require.Equal(t, groupCounts{}, g.getCounts())
			tp.publish(newKeyedMessage("k", "marker"))
			g.ack(g.requireNextDelivery("marker", 1))
			wait.UntilEqual(t, 0, tp.getStoredBytes)
		}
	}, noRetention)
}

func TestSeekGroupDoesNotDuplicateUnsettledMessageThatIsInLog(t *testing.T) {
	runOnRetryCopyStates(t, func(t *testing.T, tp *topic, enterState func(*group, *pb.Delivery)) {
		g := tp.createGroup()
		// A delayed message's id differs from the id of its log entry.
		for _, delay := range []time.Duration{0, time.Millisecond} {
			published := tp.publish(newDelayedMessage(delay, "", "job"))
			enterState(g, g.requireNextDelivery("job", 1))
			g.seek(earliest)
			require.Equal(t, groupCounts{ready: 1}, g.getCounts())
			require.Equal(t, published, getIDs(g.consume(1)))
			g.requireNoDelivery()
			tp.purge()
		}
	})
}

func TestSeekGroupSplitsTrimmedMessagesAtTargetTime(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publish(newNumberedMessages(6, withKeyCount(6), withAllPriorities)...)
		target := tp.createTimeBarrier()
		expected := tp.publish(append(newNumberedMessages(6, withAllPriorities),
			newDelayedMessage(time.Millisecond, "", "delayed"))...)
		g.retryAfter(longDelay, g.pull(13)...)
		wait.UntilEqual(t, 0, tp.getStoredCount)

		g.seekToTime(target)
		require.Equal(t, groupCounts{ready: 7}, g.getCounts())
		require.ElementsMatch(t, expected, getIDs(g.consume(7)))
		g.requireNoDelivery()
	}, noRetention)
}

func TestSeekGroupKeepsOrderOfTrimmedRedrivenMessagesOfOneKey(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		published := tp.publishInBatches(4, newNumberedMessages(12, withKeyCount(1)))
		for range published {
			g.nack(reject, g.pull(1)...)
		}
		wait.UntilEqual(t, 0, tp.getStoredCount)
		g.redrive()
		published = append(published, tp.publish(newKeyedMessage("key0", "in the log"))...)

		g.seek(earliest)
		require.Equal(t, groupCounts{ready: 13}, g.getCounts())
		require.Equal(t, published, getIDs(g.consume(13)))
	}, noRetention)
}
