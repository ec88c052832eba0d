package behaviour

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

func TestDelayedMessageIsDeliveredOnceAndNotEarly(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		const n = 100
		g := tp.createGroup()
		s, start := g.subscribeWithWindow(n), time.Now()
		getDelay := func(i int) time.Duration { return shortDelay + time.Duration(i)*5*time.Millisecond }
		published := tp.publishInBatches(10, newNumberedMessages(n, func(i int, m *pb.Message) {
			if i%2 == 0 {
				m.Delay = durationpb.New(getDelay(i))
			} else {
				m.DeliverTime = timestamppb.New(start.Add(getDelay(i)))
			}
		}))
		var received []string
		for range n {
			received = append(received, s.receive(1)[0].GetId())
			requireElapsed(t, start, getDelay(slices.Index(published, received[len(received)-1])))
		}
		require.ElementsMatch(t, published, received)
		g.requireNoExtraDelivery(s, n)
		g.requireNoDelivery()
		require.Zero(t, tp.getScheduledCount())
		require.EqualValues(t, n, tp.describe().GetStats().GetPublished())
	})
}

func TestDelayedMessageIsCountedButNotDelivered(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publish(newDelayedMessage(longDelay, "", "later"), newDelayedMessage(2*365*24*time.Hour, "k", "much later"))
		require.EqualValues(t, 2, tp.getScheduledCount())
		require.Zero(t, tp.getStoredCount())
		require.Positive(t, tp.getStoredBytes())
		g.waitForCounts(groupCounts{})
		g.requireNoDelivery()
		tp.requireCaughtUp(tp.follow(&pb.SubscribeRequest{}))
	})
}

func TestDelayedMessageIsNotBlockedByLaterDueTime(t *testing.T) {
	runOnAllVariants(t, func(_ *testing.T, tp *topic) {
		tp.publish(newDelayedMessage(longDelay, "k", "later"))
		tp.publish(newDelayedMessage(shortDelay, "k", "sooner"))
		tp.createGroup().requireNextDelivery("sooner", 1)
	})
}

func TestDeliverTimeInPastDeliversImmediately(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		past := &pb.Message{
			Text:        "past",
			DeliverTime: timestamppb.New(time.Now().Add(-9 * longDelay)),
			Ttl:         durationpb.New(longDelay),
		}
		published := tp.publish(past, newDelayedMessage(0, "", "zero"))
		require.Empty(t, tp.cancel(published, nil))
		require.ElementsMatch(t, published, getIDs(tp.createGroup().pull(2)))
	})
}

func TestDelayedMessageKeepsIDAndFields(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g, start := tp.createGroup(minimalBackoff), tp.createTimeBarrier()
		sent := &pb.Message{
			Text:       "job",
			Key:        "k",
			Attributes: map[string]string{"a": "b"},
			Delay:      durationpb.New(shortDelay),
			Priority:   high,
		}
		id := tp.publish(sent)[0]
		end := tp.createTimeBarrier()
		first := g.requireNextDelivery("job", 1)
		g.nack(retry, first)
		g.nack(reject, g.requireNextDelivery("job", 2))
		require.EqualValues(t, 1, g.redrive(id))
		for _, d := range []*pb.Delivery{
			first,
			g.requireNextDelivery("job", 1),
			tp.getMessage(id).GetMessage(),
			tp.follow(&pb.SubscribeRequest{}).receive(1)[0],
		} {
			require.Equal(t, id, d.GetId())
			require.Equal(t, "k", d.GetKey())
			require.Equal(t, sent.GetAttributes(), d.GetAttributes())
			require.WithinRange(t, d.GetPublishTime().AsTime(), start, end)
		}
	})
}

func TestDelayedMessagesWithSameDueTimeAreAllDelivered(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		due := timestamppb.New(time.Now().Add(time.Second))
		published := tp.publishInBatches(250,
			newNumberedMessages(3000, func(_ int, m *pb.Message) { m.DeliverTime = due }))
		g := tp.createGroup()
		require.Equal(t, slices.Sorted(slices.Values(published)), slices.Sorted(slices.Values(getIDs(g.consume(3000)))))
		g.waitForCounts(groupCounts{})
	})
}

func TestCancelRemovesDelayedMessagesByIDOrKey(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publishInBatches(6,
			newNumberedMessages(12, withKeyCount(4), withAllPriorities,
				withDelay(longDelay)))
		due := tp.publish(newKeyedMessage("key1", "not delayed"))

		require.Equal(t, published[:1], tp.cancel([]string{published[0], published[0], due[0]}, nil))
		require.ElementsMatch(t, []string{published[1], published[5], published[9], published[2]},
			tp.cancel(published[:3], []string{"key1", "unknown"}))
		require.Empty(t, tp.cancel(published[:3], []string{"key1"}))
		require.EqualValues(t, 7, tp.getScheduledCount())
		requireRPCError(t, messageNotFound, tp.nextBroker().GetMessage,
			&pb.GetMessageRequest{Topic: tp.name, Id: published[0]})
		require.Equal(t, due, getIDs(tp.createGroup().pull(1)))

		require.Len(t, tp.cancel(nil, []string{"key0", "key2", "key3"}), 7)
		require.Zero(t, tp.getScheduledCount())
	})
}

func TestCancelFreesStoredBytes(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publish(
			newNumberedMessages(2000, withKeyCount(1),
				func(i int, m *pb.Message) { m.Delay = durationpb.New(longDelay + time.Duration(i/2)*time.Second) })...)
		require.Len(t, tp.cancel(published[:501], nil), 501)
		require.Len(t, tp.cancel(nil, []string{"key0"}), 1499)
		require.Zero(t, tp.getStoredBytes())
	})
}

func TestCancelAndDeliveryAreMutuallyExclusive(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		const n = 300
		g := tp.createGroup()
		published := tp.publish(newNumberedMessages(n, withKeyCount(n), func(i int, m *pb.Message) {
			m.Delay = durationpb.New(time.Duration(1+i/10) * 5 * time.Millisecond)
		})...)
		var cancelled []string
		for i := n - 1; i >= 0; i -= 3 { // Cancel in descending due order, to race with promotion.
			cancelled = append(cancelled, tp.cancel(published[i:i+1], nil)...)
		}
		delivered := getIDs(g.consume(n - len(cancelled)))
		require.ElementsMatch(t, published, append(cancelled, delivered...))
		require.Zero(t, tp.getScheduledCount())
		g.requireNoDelivery()
	})
}

func TestCancelIgnoresIDFromDeletedTopic(t *testing.T) {
	tp := newTopic(t).configure(packed.newConfig())
	old := tp.publish(newDelayedMessage(longDelay, "", "old"))
	tp.delete()
	tp.configure(packed.newConfig()).publish(newDelayedMessage(longDelay, "", "new"))
	require.Empty(t, tp.cancel(old, nil))
}
