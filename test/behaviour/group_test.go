package behaviour

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestGroupReceivesEveryMessage(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		early := tp.createGroup()
		published := tp.publishInBatches(7, newNumberedMessages(50))
		require.ElementsMatch(t, published, getIDs(early.consume(50)))
		require.ElementsMatch(t, published, getIDs(tp.createGroup().consume(50)),
			"a new group starts at the earliest retained message")
		early.requireNoDelivery()
	})
}

func TestGroupDistributesMessagesAmongSubscribers(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g, recorder := tp.createGroup(), &deliveryRecorder{}
		for range 4 {
			g.startWorker(g.subscribe(&pb.SubscribeRequest{}), recorder, neverFail)
		}
		published := tp.publishInBatches(25, newNumberedMessages(500))
		g.waitForCounts(groupCounts{})
		require.ElementsMatch(t, published, getIDs(recorder.getDeliveries()))
	})
}

func TestGroupDeliversToEverySubscriberWithCredit(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g, streams := tp.createGroup(), make([]*stream, 50)
		for i := range streams {
			streams[i] = g.subscribeWithWindow(1)
		}
		published := tp.publish(newNumberedMessages(len(streams))...)
		require.ElementsMatch(t, published,
			mapSlice(streams, func(s *stream) string { return s.receive(1)[0].GetId() }))
	})
}

func TestSubscribeDrainsEveryPartition(t *testing.T) {
	tp := newTopic(t).configure(&pb.TopicConfig{Partitions: new(int32(16))})
	published := tp.publish(newNumberedMessages(48, withKeyCount(48))...)
	g, recorder := tp.createGroup(), &deliveryRecorder{}
	g.startWorker(g.subscribeWithWindow(2), recorder, neverFail)
	wait.UntilEqual(t, 48, recorder.getCount)
	require.ElementsMatch(t, published, getIDs(recorder.getDeliveries()))
}

func TestStartPositionAppliesOnlyToNewGroup(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		existing := tp.createGroup()
		tp.publish(newNumberedMessages(6, withKeyCount(6), withAllPriorities)...)
		from := timestamppb.New(tp.createTimeBarrier())
		recent := tp.publish(newNumberedMessages(6, withKeyCount(6), withAllPriorities)...)

		timed := tp.newGroupHandle("timed")
		fresh := tp.newGroupHandle("fresh")
		configured := tp.newGroupHandle("configured")
		require.ElementsMatch(t, recent,
			getIDs(timed.subscribe(&pb.SubscribeRequest{StartTime: from, MaxInFlight: 99}).receive(6)))
		timed.waitForCounts(groupCounts{inFlight: 6})
		live := fresh.subscribe(&pb.SubscribeRequest{Start: latest})
		for _, g := range []*group{configured, existing} {
			mustCallRPC(t, tp.nextBroker().ConfigureGroup,
				&pb.ConfigureGroupRequest{Topic: tp.name, Group: g.name, Start: latest})
		}
		configured.waitForCounts(groupCounts{})

		last := tp.publish(newMessage("last"))
		require.Equal(t, last, getIDs(live.receive(1)))
		configured.requireNextDelivery("last", 1)
		existing.subscribe(&pb.SubscribeRequest{Start: latest, AutoAck: true}).receive(13)
	})
}

func TestStartLatestIncludesPrioritiesFirstUsedLater(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newMessage("old"))
		g := tp.newGroupHandle("late")
		s := g.subscribe(&pb.SubscribeRequest{Start: latest, MaxInFlight: 9})
		require.ElementsMatch(t, tp.publish(newNumberedMessages(3, withAllPriorities)...), getIDs(s.receive(3)))
		g.requireNoExtraDelivery(s, 3)
	})
}

func TestPullReturnsOneMessageByDefault(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publish(newNumberedMessages(5)...)
		g := tp.createGroup()
		require.Len(t, g.pullWithRequest(&pb.PullRequest{}), 1)
		g.waitForCounts(groupCounts{ready: 4, inFlight: 1})
	})
}

func TestPullReturnsOnFirstMessage(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.newGroupHandle("created-by-pull")
		received := runConcurrently(t, 2, func(i int) (*pb.PullResponse, error) {
			if i == 0 {
				return tryRPC(t, tp.nextBroker().Pull,
					&pb.PullRequest{Topic: tp.name, Group: g.name, MaxMessages: 100, Wait: durationpb.New(longDelay)})
			}
			// The group exists once the broker is handling the Pull.
			wait.Poll(waitTimeout, func() bool {
				_, err := tryRPC(t, tp.nextBroker().GetGroup, &pb.GetGroupRequest{Topic: tp.name, Group: g.name})
				return err == nil
			})
			_, err := tryRPC(t, tp.nextBroker().Publish, tp.newPublishRequest(newMessage("only")))
			return nil, err
		})
		require.Equal(t, []string{"only"}, getPayloads(received[0].GetDeliveries()))
	})
}

func TestPullWithZeroWaitReturnsAvailableMessages(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		for _, m := range newNumberedMessages(12, withKeyCount(12), withAllPriorities) {
			require.Empty(t, g.pullWithRequest(&pb.PullRequest{Wait: durationpb.New(0)}))
			require.Equal(t, tp.publish(m), getIDs(g.pullWithRequest(&pb.PullRequest{Wait: durationpb.New(0)})))
		}
	})
}

func TestPullWaitsTenSecondsByDefault(t *testing.T) {
	g, start := newTopic(t).newGroupHandle("idle"), time.Now()
	require.Empty(t, g.pullWithRequest(&pb.PullRequest{}))
	requireElapsed(t, start, 10*time.Second)
}

func TestPullKeepsLeaseAfterReturning(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newMessage("slow job"))
	g := tp.createGroup(minimalBackoff)
	g.pull(1)
	require.Empty(t, g.pullWithRequest(&pb.PullRequest{Wait: durationpb.New(crashRecoveryTime)}))
}
