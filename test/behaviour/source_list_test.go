package behaviour

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

const (
	pushLeft  = pb.ListPush_LIST_PUSH_LEFT
	pushRight = pb.ListPush_LIST_PUSH_RIGHT
)

// sourceList accesses a Redis list directly, as its producers do.
type sourceList struct {
	t      testingT
	client redis.UniversalClient
	key    string
	end    pb.ListPush
}

func (tp *topic) newSourceList(end pb.ListPush) sourceList {
	return sourceList{tp.t, tp.cluster.redis.Client(), newUniqueName("jobs:"), end}
}

func (l sourceList) newTopicConfig() *pb.TopicConfig {
	return &pb.TopicConfig{SourceList: &l.key, SourceListPush: &l.end}
}

func (l sourceList) push(items ...string) {
	l.t.Helper()
	push := l.client.LPush
	if l.end == pushRight {
		push = l.client.RPush
	}
	require.NoError(l.t, push(l.t.Context(), l.key, items).Err())
}

func (l sourceList) getLength() int64 {
	l.t.Helper()
	length, err := l.client.LLen(l.t.Context(), l.key).Result()
	require.NoError(l.t, err)
	return length
}

func newItems(n int) []string { return mapSlice(newNumberedMessages(n), (*pb.Message).GetText) }

func TestSourceListIsDrainedInOrderExactlyOnce(t *testing.T) {
	t.Parallel()
	for _, s := range layoutVariants {
		for _, end := range []pb.ListPush{pushLeft, pushRight} {
			t.Run(s.name+" "+end.String(), func(t *testing.T) {
				tp := newTopic(t)
				list, pushed := tp.newSourceList(end), append(newItems(2600), "", "\xff\x00", "same", "same")
				list.push(pushed[:2500]...)
				follower := tp.configure(s.newConfig(), list.newTopicConfig()).follow(&pb.SubscribeRequest{})
				for _, item := range pushed[2500:] {
					list.push(item)
				}
				require.Equal(t, pushed, getPayloads(follower.receive(len(pushed))))
				require.Zero(t, list.getLength())

				// This item is also the marker that shows that no duplicate follows.
				list.push("to an idle list")
				require.Equal(t, []string{"to an idle list"}, getPayloads(follower.receive(1)))
			})
		}
	}
}

func TestSourceListKeepsItemsWhileTopicIsFull(t *testing.T) {
	tp := newTopic(t)
	list, pushed := tp.newSourceList(pushLeft), newItems(25)
	g := tp.configure(packed.newConfig(), withMaxMessages(10), list.newTopicConfig()).createGroup()
	list.push(pushed...)
	wait.UntilEqual(t, 15, list.getLength)
	inFlight := g.pull(10)
	g.requireNoDelivery()
	require.EqualValues(t, 15, list.getLength())

	// The next transfer also stops at max_messages.
	g.ack(inFlight...)
	wait.UntilEqual(t, 5, list.getLength)
	require.ElementsMatch(t, pushed, getPayloads(append(inFlight, g.consume(15)...)))
}

func TestSourceListDrainStopsWhenClearedOrTopicDeleted(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*topic){
		"cleared": func(tp *topic) { tp.configure(&pb.TopicConfig{SourceList: new("")}) },
		"deleted": (*topic).delete,
	} {
		t.Run(name, func(t *testing.T) {
			tp := newTopic(t)
			list := tp.newSourceList(pushRight)
			list.push("moved")
			tp.configure(list.newTopicConfig()).createGroup().requireNextDelivery("moved", 1)
			control := sharedCluster.newTopicHandle(t)
			controlList := control.newSourceList(pushRight)
			control.configure(controlList.newTopicConfig())
			stop(tp)
			tp.waitForConfigPropagation()
			list.push("left")
			for range 2 { // The brokers poll a list that is still configured at least once between two markers.
				controlList.push("marker")
				wait.UntilEqual(t, 0, controlList.getLength)
			}
			require.EqualValues(t, 1, list.getLength())
		})
	}
}

func TestSourceListDeadLettersOversizedItem(t *testing.T) {
	tp := newTopic(t)
	list := tp.newSourceList(pushLeft)
	list.push(string(make([]byte, 5*mib)), "small")
	g := tp.configure(list.newTopicConfig()).createGroup()
	g.ack(g.requireNextDelivery("small", 1))
	g.waitForCounts(groupCounts{dead: 1})
}
