package behaviour

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestFollowReadsLogWithoutStoringState(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		published := tp.publishInBatches(100, newNumberedMessages(1500, withKeyCount(9)))
		keys := tp.listKeys()
		for range 2 {
			received := tp.follow(&pb.SubscribeRequest{MaxMessages: 1500}).receiveAll()
			require.ElementsMatch(t, published, getIDs(received))
			require.Empty(t, received[0].GetAckToken())
			requireKeyOrder(t, received)
		}
		require.Empty(t, tp.listGroups())
		require.ElementsMatch(t, keys, tp.listKeys())
	})
}

func TestFollowStartsAtLatestOrStartTime(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		publish := func() []string { return tp.publish(newNumberedMessages(9, withKeyCount(9), withAllPriorities)...) }
		publish()
		since := timestamppb.New(tp.createTimeBarrier())
		recent := publish()
		live, timed := tp.follow(&pb.SubscribeRequest{Start: latest}), tp.follow(&pb.SubscribeRequest{StartTime: since})
		future := tp.follow(&pb.SubscribeRequest{StartTime: timestamppb.New(time.Now().Add(longDelay))})
		require.ElementsMatch(t, recent, getIDs(timed.receive(9)))

		newest := publish()
		require.ElementsMatch(t, newest, getIDs(live.receive(9)))
		require.ElementsMatch(t, newest, getIDs(timed.receive(9)))
		tp.requireCaughtUp(live, timed)
		future.requireNoUnreadFrame() // Both brokers have delivered every message to their other followers.
	})
}

func TestFollowResumesFromCursorOnAnyBroker(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		newBatch := func() []*pb.Message { return newNumberedMessages(40, withKeyCount(11), withAllPriorities) }
		published := tp.publishInBatches(20, newBatch())
		var received []*pb.Delivery
		var cursor string
		// Read five messages per stream, so that most cursors point inside a packed entry.
		for resumeIndex := range 16 {
			if resumeIndex == 6 {
				published = append(published, tp.publish(newBatch()...)...)
			}
			s := tp.follow(&pb.SubscribeRequest{StartCursor: cursor, MaxMessages: 5})
			received, cursor = append(received, s.receiveAll()...), s.cursor
		}
		require.ElementsMatch(t, published, getIDs(received))
		tp.requireCaughtUp(tp.follow(&pb.SubscribeRequest{StartCursor: cursor}))
	})
}

func TestFollowReadyFrameCursorMarksStart(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("old"))
		cursor := tp.follow(&pb.SubscribeRequest{Start: latest}).ready.GetCursor()
		published := tp.publish(newNumberedMessages(9, withKeyCount(9), withAllPriorities)...)
		s := tp.follow(&pb.SubscribeRequest{StartCursor: cursor})
		require.ElementsMatch(t, published, getIDs(s.receive(9)))
		tp.requireCaughtUp(s)
	})
}

func TestFollowReportsGapForTrimmedCursor(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		messages := newNumberedMessages(30)
		tp.publish(messages[:3]...)
		first := tp.follow(&pb.SubscribeRequest{MaxMessages: 2})
		first.receiveAll()
		tp.publishInBatches(1, messages[3:])
		retainedCount := int(tp.getStoredCount())

		s := tp.follow(&pb.SubscribeRequest{StartCursor: first.cursor})
		gap := s.requireNotice(pb.Notice_NOTICE_GAP)
		require.EqualValues(t, 28-retainedCount, gap.GetMissed())
		require.Equal(t, messages[30-retainedCount].GetText(), getPayload(s.receive(retainedCount)[0]))
		tp.follow(&pb.SubscribeRequest{StartCursor: gap.GetCursor()}).receive(retainedCount)
		tp.follow(&pb.SubscribeRequest{}).
			receive(retainedCount)
		// Starting at the earliest retained message reports no gap.
	}, withMaxMessages(10), dropOldest)
}

func TestFollowReportsNoGapForCursorAtTrimBoundary(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		tp.publish(newNumberedMessages(10, withKeyCount(10))...)
		first := tp.follow(&pb.SubscribeRequest{MaxMessages: 10})
		first.receiveAll()
		g.consume(10)
		wait.UntilEqual(t, 0, tp.getStoredCount)
		s := tp.follow(&pb.SubscribeRequest{StartCursor: first.cursor})
		require.Equal(t, tp.publish(newMessage("next")), getIDs(s.receive(1)))
	}, noRetention)
}

func TestFollowReportsGapAfterPurgeOrDelete(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		for _, removeMessages := range []func(){func() { tp.purge() }, tp.delete} {
			tp.publish(newNumberedMessages(5)...)
			first := tp.follow(&pb.SubscribeRequest{MaxMessages: 2})
			first.receiveAll()
			removeMessages()
			after := tp.publish(newMessage("after"))
			s := tp.follow(&pb.SubscribeRequest{StartCursor: first.cursor})
			s.requireNotice(pb.Notice_NOTICE_GAP)
			require.Equal(t, after, getIDs(s.receive(1)))
		}
	})
}

func TestFollowRejectsMalformedOrOtherTopicCursor(t *testing.T) {
	tp := newTopic(t).configure()
	ownCursor := tp.follow(&pb.SubscribeRequest{}).cursor
	otherTopicCursor := sharedCluster.newTopicHandle(t).configure().follow(&pb.SubscribeRequest{}).cursor
	for _, cursor := range []string{"nonsense", ownCursor[:len(ownCursor)-2], otherTopicCursor} {
		startSubscribe(t, tp.nextBroker(),
			&pb.SubscribeRequest{Topic: tp.name, StartCursor: cursor}).requireEndStatus(invalidCursor)
	}
}
