package behaviour

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// requireKeyOrder requires the numbered messages of each key to be in order and without duplicates.
func requireKeyOrder(t *testing.T, deliveries []*pb.Delivery) {
	t.Helper()
	for key, payloads := range groupPayloadsByKey(deliveries) {
		require.IsIncreasing(t, payloads, key)
	}
}

func TestKeyOrderDeliversOneAtATimeInPublishOrder(t *testing.T) {
	runOnAllVariants(t, func(_ *testing.T, tp *topic) {
		tp.publish(newKeyedMessage("k", "1"), newKeyedMessage("k", "2"))
		tp.publish(newKeyedMessage("k", "3"))
		g := tp.createGroup()
		for i, expected := range []string{"1", "2", "3"} {
			d := g.requireNextDelivery(expected, 1)
			g.requireNoDelivery()
			g.waitForCounts(groupCounts{ready: int64(2 - i), inFlight: 1})
			g.ack(d)
		}
	})
}

func TestKeyOrderSurvivesEveryFailureKind(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newKeyedMessage("k", "first"), newKeyedMessage("k", "second"))
		g := tp.createGroup(minimalBackoff)
		g.nack(release, g.requireNextDelivery("first", 1))
		g.retryAfter(shortDelay, g.requireNextDelivery("first", 1))
		require.Equal(t, "first", getPayload(g.pullWithShortTimeout()))
		s := g.subscribeWithWindow(10)
		require.Equal(t, []string{"first"}, getPayloads(s.receive(1)))
		g.requireNoExtraDelivery(s, 1)
		s.cancel()
		g.ack(g.requireNextDelivery("first", 4))
		g.requireNextDelivery("second", 1)
	})
}

func TestKeyOrderSurvivesRetriesScaleOutAndScaleIn(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		const n = 600
		g, recorder := tp.createGroup(minimalBackoff), &deliveryRecorder{}
		failSome := func(d *pb.Delivery) bool { return d.GetAttempt() == 1 && getPayload(d)[5] == '3' }
		messages := newNumberedMessages(n, withKeyCount(23))

		leavingStream := g.subscribeWithWindow(8)
		stopLeavingWorker := g.startWorker(leavingStream, recorder, failSome)
		tp.publishInBatches(20, messages[:n/3])
		for range 3 {
			g.startWorker(g.subscribe(&pb.SubscribeRequest{}), recorder, failSome)
		}
		tp.publishInBatches(20, messages[n/3:2*n/3])
		stopLeavingWorker()
		tp.publishInBatches(20, messages[2*n/3:])
		leavingStream.cancel()

		g.waitForCounts(groupCounts{})
		require.Equal(t, n, recorder.getCount())
		requireKeyOrder(t, recorder.getDeliveries())
	})
}

func TestKeyOrderDoesNotBlockOtherKeys(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		const backlog = 5000
		tp.publishInBatches(500, newNumberedMessages(backlog, withKeyCount(1)))
		g := tp.createGroup()
		head := g.requireNextDelivery("000000", 1)
		others := tp.publish(newKeyedMessage("other", "a"), newMessage("b"))
		require.ElementsMatch(t, others, getIDs(g.consume(2)))

		g.retryAfter(longDelay, head)
		others = tp.publish(newKeyedMessage("other", "c"), newMessage("d"))
		require.ElementsMatch(t, others, getIDs(g.consume(2)))
		g.waitForCounts(groupCounts{ready: backlog - 1, retrying: 1})

		g.ack(head)
		g.requireNextDelivery("000001", 1)
	})
}

func TestKeyOrderUnlocksOnDeadLetterAndAppendsRedrive(t *testing.T) {
	runOnAllVariants(t, func(_ *testing.T, tp *topic) {
		tp.publish(newKeyedMessage("k", "1"), newKeyedMessage("k", "2"), newKeyedMessage("k", "3"))
		g := tp.createGroup()
		g.nack(reject, g.requireNextDelivery("1", 1))
		second := g.requireNextDelivery("2", 1)
		tp.publish(newKeyedMessage("k", "4"))
		g.redrive()
		tp.publish(newKeyedMessage("k", "5"))
		g.requireNoDelivery()
		g.ack(second)
		for _, expected := range []string{"3", "4", "1", "5"} {
			g.ack(g.requireNextDelivery(expected, 1))
		}
	})
}

func TestKeyOrderAppliesToRedrivenMessages(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publish(newNumberedMessages(30, withKeyCount(1))...)
		g := tp.createGroup()
		for range published {
			g.nack(reject, g.pull(1)...)
		}
		g.redrive()
		require.Equal(t, published, getIDs(g.consume(30)))
	})
}

func TestKeyOrderAppendsDelayedMessageWhenDue(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publish(newDelayedMessage(longDelay, "k", "distant"), newDelayedMessage(shortDelay, "k", "2"),
			newKeyedMessage("k", "1"))
		first := g.requireNextDelivery("1", 1)
		wait.UntilEqual(t, 2, tp.getStoredCount)
		tp.publish(newKeyedMessage("k", "3"))
		g.requireNoDelivery()
		g.ack(first)
		require.Equal(t, []string{"2", "3"}, getPayloads(g.consume(2)))
	})
}

func TestKeyOrderAppliesToDelayedMessagesDueTogether(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publishInBatches(15,
			newNumberedMessages(45, withKeyCount(1),
				withDelay(shortDelay)))
		require.Equal(t, published, getIDs(tp.createGroup().consume(45)))
	})
}

func TestKeyOrderIsPerPriority(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publish(newNumberedMessages(6, withKeyCount(1), withAllPriorities)...)
		g := tp.createGroup()
		for round := range slices.Chunk(published, 3) {
			inFlight := g.pull(3)
			require.ElementsMatch(t, round, getIDs(inFlight))
			g.requireNoDelivery()
			g.ack(inFlight...)
		}
	})
}

func TestKeyOrderIsPerGroup(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		published := tp.publish(newNumberedMessages(3, withKeyCount(1))...)
		tp.createGroup().pull(1)
		require.Equal(t, published, getIDs(tp.createGroup().consume(3)))
	})
}

func TestIgnoreKeysDisablesKeyOrder(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publish(newNumberedMessages(10, withKeyCount(1))...)
		require.ElementsMatch(t, published, getIDs(tp.createGroup(&pb.GroupConfig{IgnoreKeys: new(true)}).pull(10)))
	})
}

func TestIgnoreKeysToggleLosesNoMessage(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		tp.publish(newNumberedMessages(5, withKeyCount(1))...)
		g := tp.createGroup()
		for _, ignore := range []bool{true, false} {
			inFlight := g.pull(1)
			g.configure(&pb.GroupConfig{IgnoreKeys: &ignore})
			tp.waitForConfigPropagation()
			g.ack(inFlight...)
		}
		g.consume(3)
		require.Equal(t, tp.publish(newKeyedMessage("key0", "last")), getIDs(g.consume(1)))
		g.waitForCounts(groupCounts{})
	})
}
