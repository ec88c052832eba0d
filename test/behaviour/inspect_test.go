package behaviour

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestAdminReadsAndFollowCreateNothing(t *testing.T) {
	tp := newTopic(t)
	id := sharedCluster.newTopicHandle(t).publish(newMessage("elsewhere"))[0]
	b, name := tp.nextBroker(), tp.name
	requireGroupNotFound := func(expected expectedStatus) {
		t.Helper()
		requireRPCError(t, expected, b.GetGroup, &pb.GetGroupRequest{Topic: name, Group: "g"})
		requireRPCError(t, expected, b.ListUnsettled, &pb.ListUnsettledRequest{Topic: name, Group: "g"})
		requireRPCError(t, expected, b.ListDeadLetters, &pb.ListDeadLettersRequest{Topic: name, Group: "g"})
		requireRPCError(t, expected, b.RedriveDeadLetters,
			&pb.RedriveDeadLettersRequest{Topic: name, Group: "g", All: true})
		requireRPCError(t, expected, b.DeleteDeadLetters,
			&pb.DeleteDeadLettersRequest{Topic: name, Group: "g", All: true})
		requireRPCError(t, expected, b.SeekGroup, &pb.SeekGroupRequest{Topic: name, Group: "g", Start: latest})
		requireRPCError(t, expected, b.DeleteGroup, &pb.DeleteGroupRequest{Topic: name, Group: "g"})
	}
	requireGroupNotFound(topicNotFound)
	requireRPCError(t, topicNotFound, b.ListGroups, &pb.ListGroupsRequest{Topic: name})
	requireRPCError(t, topicNotFound, b.ListMessages, &pb.ListMessagesRequest{Topic: name})
	requireRPCError(t, topicNotFound, b.GetMessage, &pb.GetMessageRequest{Topic: name, Id: id})
	requireRPCError(t, topicNotFound, b.PurgeTopic, &pb.PurgeTopicRequest{Topic: name})
	requireRPCError(t, topicNotFound, b.DeleteTopic, &pb.DeleteTopicRequest{Topic: name})
	startSubscribe(t, b, &pb.SubscribeRequest{Topic: name}).requireEndStatus(topicNotFound)
	tp.requireAbsent()

	tp.configure()
	requireGroupNotFound(groupNotFound)
	require.Empty(t, tp.listGroups())
}

func TestListTopicsAndListGroupsPaginateByName(t *testing.T) {
	tp := newTopic(t)
	var topics, groups []string
	for _, suffix := range []string{"b", "a/z", "é", "a", "B"} {
		sibling := &topic{t: t, cluster: sharedCluster, name: tp.name + "." + suffix}
		sibling.publish(newMessage("one"))
		topics, groups = append(topics, sibling.name), append(groups, tp.newGroupHandle(suffix).configure().name)
	}
	listed := collectPages(func(token string) ([]*pb.Topic, string) {
		page := mustCallRPC(t, tp.nextBroker().ListTopics,
			&pb.ListTopicsRequest{Prefix: tp.name + ".", PageSize: 2, PageToken: token})
		require.LessOrEqual(t, len(page.GetTopics()), 2)
		return page.GetTopics(), page.GetNextPageToken()
	})
	require.Equal(t, slices.Sorted(slices.Values(topics)), mapSlice(listed, (*pb.Topic).GetName))
	require.EqualValues(t, 1, listed[0].GetStats().GetMessages())

	tp.publish(newMessage("one"))
	require.Equal(t, slices.Sorted(slices.Values(groups)), mapSlice(tp.listGroups(), (*pb.Group).GetName))
	require.EqualValues(t, 1, tp.listGroups()[0].GetStats().GetReady())
}

func TestGetGroupReportsOldestUnsettledAgeInEveryState(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		getAge := func() time.Duration { return g.getStats().GetOldestUnsettledAge().AsDuration() }
		require.Zero(t, getAge())
		start := tp.createTimeBarrier()
		tp.publish(newMessage("old"))
		publishedAt := tp.createTimeBarrier()
		requireAge := func(state string) {
			t.Helper()
			tp.waitForDuration(100 * time.Millisecond)
			minAge, actualAge := time.Since(publishedAt), getAge()
			require.GreaterOrEqual(t, actualAge, minAge, state)
			require.LessOrEqual(t, actualAge, time.Since(start), state)
		}
		requireAge("ready")
		d := g.pull(1)
		requireAge("in flight")
		g.nack(release, d...)
		requireAge("released")
		g.retryAfter(0, g.pull(1)...)
		requireAge("due again")
		d = g.pull(1)
		g.retryAfter(longDelay, d...)
		requireAge("retrying")
		g.ack(d...)
		require.Zero(t, getAge())
	})
}

func TestGetGroupListsSubscribersOfAllBrokers(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		listSubscribers := func() []string {
			return slices.Sorted(slices.Values(mapSlice(g.describe().GetSubscribers(), func(s *pb.Subscriber) string {
				host, _, _ := strings.Cut(s.GetName(), ":")
				return fmt.Sprint(host, " in_flight ", s.GetInFlight())
			})))
		}
		named := g.subscribe(&pb.SubscribeRequest{SubscriberName: "worker", MaxInFlight: 2})
		anonymous := g.subscribeWithWindow(1)
		wait.UntilEqual(t, []string{"127.0.0.1 in_flight 0", "worker in_flight 0"}, listSubscribers)
		tp.publish(newNumberedMessages(3, withKeyCount(3))...)
		wait.UntilEqual(t, []string{"127.0.0.1 in_flight 1", "worker in_flight 2"}, listSubscribers)
		require.EqualValues(t, 2, g.getStats().GetSubscribers())
		named.cancel()
		anonymous.cancel()
		wait.UntilEqual(t, 0, func() int32 { return g.getStats().GetSubscribers() })
	})
}

func TestListMessagesReadsBothDirectionsWithoutSideEffects(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		var published []string
		var middle *timestamppb.Timestamp
		for i, m := range newNumberedMessages(12, withKeyCount(5), withAllPriorities) {
			published = append(published, tp.publish(m, m, m)...)
			if now := tp.createTimeBarrier(); i == 4 {
				middle = timestamppb.New(now)
			}
		}
		reversed := slices.Clone(published)
		slices.Reverse(reversed)
		for _, size := range []int32{0, 1, 5} {
			require.Equal(t, published, getIDs(tp.listMessages(&pb.ListMessagesRequest{PageSize: size})))
			require.Equal(t, reversed,
				getIDs(tp.listMessages(&pb.ListMessagesRequest{PageSize: size, NewestFirst: true})))
			require.Equal(t, published[15:],
				getIDs(tp.listMessages(&pb.ListMessagesRequest{PageSize: size, StartTime: middle})))
			require.Equal(t, reversed[21:],
				getIDs(tp.listMessages(&pb.ListMessagesRequest{PageSize: size, StartTime: middle, NewestFirst: true})))
		}
		require.Equal(t, groupCounts{ready: 36}, g.getCounts())
	})
}

func TestListMessagesAppliesDefaultAndMaxPageSize(t *testing.T) {
	tp := newTopic(t)
	tp.publish(newNumberedMessages(1500)...)
	require.Len(t,
		mustCallRPC(t, tp.nextBroker().ListMessages,
			&pb.ListMessagesRequest{Topic: tp.name, PageSize: 1500}).GetMessages(),
		1000)
	page := mustCallRPC(t, tp.nextBroker().ListMessages, &pb.ListMessagesRequest{Topic: tp.name})
	require.Len(t, page.GetMessages(), 100)
	require.Empty(t, page.GetMessages()[0].GetAckToken())
	requireRPCError(t, invalidCursor, tp.nextBroker().ListMessages,
		&pb.ListMessagesRequest{
			Topic:     sharedCluster.newTopicHandle(t).configure().name,
			PageToken: page.GetNextPageToken(),
		})
}

func TestListUnsettledReportsHolderAndReasonOldestFirst(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		s, start := g.subscribe(&pb.SubscribeRequest{SubscriberName: "worker", MaxInFlight: 20}), tp.createTimeBarrier()
		var inFlight []*pb.Delivery
		for _, m := range newNumberedMessages(10, withKeyCount(10), withAllPriorities) {
			tp.publish(m)
			inFlight = append(inFlight, s.receive(1)...)
			tp.createTimeBarrier()
		}
		g.retryAfter(longDelay, inFlight[3], inFlight[0])

		listed := g.listUnsettled()
		deliveries := mapSlice(listed, (*pb.Unsettled).GetDelivery)
		require.Equal(t, getIDs(inFlight), getIDs(deliveries))
		require.Equal(t, pb.MessageState_MESSAGE_STATE_RETRYING, listed[0].GetState())
		require.Equal(t, nackReason, listed[0].GetLastReason())
		require.EqualValues(t, 1, deliveries[0].GetAttempt())
		require.Equal(t, pb.MessageState_MESSAGE_STATE_IN_FLIGHT, listed[1].GetState())
		require.Equal(t, "worker", listed[1].GetHolder())
		require.WithinRange(t, listed[1].GetDeliveryTime().AsTime(), start, time.Now())

		g.nack(reject, deliveries[1])
		g.ack(slices.Delete(deliveries, 1, 2)...)
		g.waitForCounts(groupCounts{dead: 1})
	})
}

func TestGetMessageReportsStateInEachGroup(t *testing.T) {
	t.Parallel()
	for name, delay := range map[string]time.Duration{"immediate": 0, "delayed": shortDelay} {
		t.Run(name, func(t *testing.T) {
			runOnAllVariants(t, func(t *testing.T, tp *topic) {
				g, idle := tp.createGroup(), tp.createGroup()
				published := tp.publish(newDelayedMessage(delay, "k", "job"), newDelayedMessage(delay, "k", "behind"))
				id := published[0]
				require.Zero(t, g.waitForState(id, pb.MessageState_MESSAGE_STATE_READY).GetAttempt())

				start := tp.createTimeBarrier()
				s := g.subscribe(&pb.SubscribeRequest{
					SubscriberName: "worker",
					MaxInFlight:    5,
					AckTimeout:     durationpb.New(longDelay),
				})
				g.retryAfter(0, s.receive(1)...)
				inFlight := s.receive(1)
				messageStatus := g.waitForState(id, pb.MessageState_MESSAGE_STATE_IN_FLIGHT)
				require.Equal(t, "worker", messageStatus.GetHolder())
				require.EqualValues(t, 2, messageStatus.GetAttempt())
				require.Equal(t, nackReason, messageStatus.GetLastReason())
				require.WithinRange(t, messageStatus.GetSinceTime().AsTime(), start, tp.createTimeBarrier())
				require.WithinRange(t, messageStatus.GetDueTime().AsTime(), start.Add(longDelay),
					tp.createTimeBarrier().Add(longDelay))
				g.waitForState(published[1], pb.MessageState_MESSAGE_STATE_READY)

				g.nack(reject, inFlight...)
				require.Equal(t, nackReason, g.waitForState(id, pb.MessageState_MESSAGE_STATE_DEAD).GetLastReason())
				inFlight = s.receive(1)
				g.retryAfter(2*longDelay, inFlight...)
				messageStatus = g.waitForState(published[1], pb.MessageState_MESSAGE_STATE_RETRYING)
				require.WithinRange(t, messageStatus.GetDueTime().AsTime(), start.Add(2*longDelay),
					tp.createTimeBarrier().Add(2*longDelay))

				g.redrive()
				g.waitForState(id, pb.MessageState_MESSAGE_STATE_READY)
				g.ack(inFlight...)
				g.ack(s.receive(1)...)
				g.waitForState(id, pb.MessageState_MESSAGE_STATE_DONE)
				idle.waitForState(id, pb.MessageState_MESSAGE_STATE_READY)
				idle.seek(latest)
				idle.waitForState(id, pb.MessageState_MESSAGE_STATE_DONE)
			})
		})
	}
}

func TestGetMessageDistinguishesMessagesOfOneBatch(t *testing.T) {
	runOnAllVariants(t, func(_ *testing.T, tp *topic) {
		published := tp.publish(newNumberedMessages(4)...)
		g := tp.createGroup()
		inFlight := g.pull(3)
		g.ack(inFlight[0])
		g.nack(release, inFlight[1])
		for _, id := range published {
			expected := pb.MessageState_MESSAGE_STATE_READY
			switch id {
			case inFlight[0].GetId():
				expected = pb.MessageState_MESSAGE_STATE_DONE
			case inFlight[2].GetId():
				expected = pb.MessageState_MESSAGE_STATE_IN_FLIGHT
			}
			g.waitForState(id, expected)
		}
	})
}

func TestGetMessageReportsDueTimeOfDelayedMessage(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g, start := tp.createGroup(), tp.createTimeBarrier()
		id := tp.publish(newDelayedMessage(longDelay, "k", "first"), newDelayedMessage(longDelay, "k", "second"))[1]
		found := tp.getMessage(id)
		require.Equal(t, "second", getPayload(found.GetMessage()))
		require.WithinRange(t, found.GetDueTime().AsTime(), start.Add(longDelay), tp.createTimeBarrier().Add(longDelay))
		g.waitForState(id, pb.MessageState_MESSAGE_STATE_SCHEDULED)
	})
}

func TestGetMessageReturnsNotFoundAfterTrim(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		g := tp.createGroup()
		published := tp.publish(newMessage("now"), newDelayedMessage(time.Millisecond, "", "later"))
		g.consume(2)
		wait.UntilEqual(t, 0, tp.getStoredCount)
		tp.publish(newMessage("another"))
		for _, id := range published {
			requireRPCError(t, messageNotFound, tp.nextBroker().GetMessage,
				&pb.GetMessageRequest{Topic: tp.name, Id: id})
		}
	}, noRetention)
}

func TestGetStatusDescribesRedis(t *testing.T) {
	status := mustCallRPC(t, newTopic(t).nextBroker().GetStatus, &pb.GetStatusRequest{})
	require.Equal(t, "TOPOLOGY_"+strings.ToUpper(string(getTopology())), status.GetTopology().String())
	require.EqualValues(t, len(sharedCluster.redis.Primaries()), status.GetPrimaries())
	require.Regexp(t, `^(Redis|Valkey) \d`, status.GetRedisVersion())
	require.Positive(t, status.GetUsedMemoryBytes())
	require.NotEmpty(t, status.GetVersion())
	require.NotEmpty(t, status.GetSummary())
}
