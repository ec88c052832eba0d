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

// expireLeases makes deliveries time out now. Unlike a short ack_timeout, it cannot affect other deliveries on a slow
// machine.
func (g *group) expireLeases(deliveries ...*pb.Delivery) {
	g.t.Helper()
	require.Empty(g.t,
		g.extendWithRequest(&pb.ExtendRequest{Duration: durationpb.New(time.Millisecond)}, deliveries...))
}

// runHangingPullWorker pulls up to batchSize messages at a time, until only dead letters remain. A batch that includes
// one of poisonIDs times out; any other is acknowledged.
func (g *group) runHangingPullWorker(batchSize int32, poisonIDs ...string) {
	g.t.Helper()
	wait.Until(g.t, "only dead letters remain", func() bool {
		batch := g.pullWithRequest(&pb.PullRequest{MaxMessages: batchSize, Wait: durationpb.New(0)})
		if slices.ContainsFunc(batch, func(d *pb.Delivery) bool { return slices.Contains(poisonIDs, d.GetId()) }) {
			g.expireLeases(batch...)
			wait.UntilEqual(g.t, 0, func() int64 { return g.getCounts().inFlight })
		} else if len(batch) > 0 {
			g.ack(batch...)
		}
		counts := g.getCounts()
		return counts == groupCounts{dead: counts.dead}
	})
}

func TestPoisonMessagesDoNotDeadLetterHealthyMessage(t *testing.T) {
	t.Parallel()
	workers := map[string]func(*group, int32, ...string){
		"Subscribe crashes": (*group).runCrashingWorker,
		"Pull times out":    (*group).runHangingPullWorker,
	}
	for workerName, runWorker := range workers {
		for _, maxAttempts := range []int32{1, 2} {
			for healthyIndex := range 3 {
				name := fmt.Sprintf("%s, max_attempts %d, healthy message %d", workerName, maxAttempts, healthyIndex)
				t.Run(name, func(t *testing.T) {
					variants := []topicVariant{packed, partitioned}
					sharedCluster.runOnVariants(t, variants, func(t *testing.T, tp *topic) {
						published := tp.publish(newNumberedMessages(3, withKeyCount(3))...)
						poisonIDs := slices.Delete(published, healthyIndex, healthyIndex+1)
						g := tp.createGroup(minimalBackoff, withMaxAttempts(maxAttempts))
						runWorker(g, 2, poisonIDs...)
						require.ElementsMatch(t, poisonIDs, getIDs(g.listDeadDeliveries()))
						require.EqualValues(t, 1, g.getStats().GetAcked())
					})
				})
			}
		}
	}
}

func TestPoisonCandidateIsNotDeadLetteredWhenNewMessageCrashesWorker(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup(minimalBackoff, withMaxAttempts(2))
		tp.publish(newKeyedMessage("key0", "healthy"))
		g.expireLeases(g.pull(1)...)
		g.waitForCounts(groupCounts{ready: 1}) // The healthy message is now on its last attempt.

		poisonIDs := tp.publish(newKeyedMessage("key1", "poison"))
		g.runCrashingWorker(2, poisonIDs...)
		require.Equal(t, poisonIDs, getIDs(g.listDeadDeliveries()))
	})
}

func TestCrashWithWholeBacklogOnLastAttemptCreatesNoDeadLetter(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		const messageCount = 100
		g := tp.createGroup(minimalBackoff, withMaxAttempts(1))
		published := tp.publish(newNumberedMessages(messageCount, withKeyCount(messageCount))...)
		s := g.subscribeWithWindow(messageCount)
		s.receive(messageCount)
		s.cancel()
		g.waitForCounts(groupCounts{ready: messageCount})

		recorder := &deliveryRecorder{}
		g.startWorker(g.subscribeWithWindow(messageCount), recorder, neverFail)
		g.waitForCounts(groupCounts{})
		require.ElementsMatch(t, published, getIDs(recorder.getDeliveries()))
	})
}

func TestTimedOutBacklogIsRedeliveredInBatches(t *testing.T) {
	const messageCount = 2000
	tp := newTopic(t).configure(packed.newConfig())
	g := tp.createGroup(minimalBackoff)
	published := tp.publish(newNumberedMessages(messageCount)...)
	for range 2 {
		g.expireLeases(g.pull(messageCount)...)
		g.waitForCounts(groupCounts{ready: messageCount})
	}

	s := g.subscribeWithWindow(1000)
	var receivedIDs []string
	for frameCount := 0; len(receivedIDs) < messageCount; frameCount++ {
		require.Less(t, frameCount, messageCount/10, "frames needed for the first %d messages", len(receivedIDs))
		batch := s.receiveBatch()
		g.ack(batch...)
		receivedIDs = append(receivedIDs, getIDs(batch)...)
	}
	require.Equal(t, slices.Sorted(slices.Values(published)), slices.Sorted(slices.Values(receivedIDs)))
	g.waitForCounts(groupCounts{})
}
