package behaviour

import (
	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// groupCounts is the number of a group's messages in each state other than done.
type groupCounts struct{ ready, inFlight, retrying, dead int64 }

// lazyStats calls GetGroup only when a failure message formats it.
type lazyStats struct{ *group }

func (l lazyStats) String() string { return l.getStats().String() }

func (g *group) describe() *pb.Group {
	g.t.Helper()
	return mustCallRPC(g.t, g.topic.nextBroker().GetGroup,
		&pb.GetGroupRequest{Topic: g.topic.name, Group: g.name}).GetGroup()
}

func (g *group) getStats() *pb.GroupStats { return g.describe().GetStats() }

func (g *group) getCounts() groupCounts {
	s := g.getStats()
	return groupCounts{s.GetReady(), s.GetInFlight(), s.GetRetrying(), s.GetDead()}
}

// waitForCounts polls until the group's counts equal expected.
func (g *group) waitForCounts(expected groupCounts) {
	g.t.Helper()
	wait.UntilEqual(g.t, expected, g.getCounts)
}

func (g *group) listUnsettled() []*pb.Unsettled {
	g.t.Helper()
	return collectPages(func(token string) ([]*pb.Unsettled, string) {
		page := mustCallRPC(g.t, g.topic.nextBroker().ListUnsettled,
			&pb.ListUnsettledRequest{Topic: g.topic.name, Group: g.name, PageSize: 7, PageToken: token})
		return page.GetMessages(), page.GetNextPageToken()
	})
}

func (g *group) listDeadLetters() []*pb.DeadLetter {
	g.t.Helper()
	return collectPages(func(token string) ([]*pb.DeadLetter, string) {
		page := mustCallRPC(g.t, g.topic.nextBroker().ListDeadLetters,
			&pb.ListDeadLettersRequest{Topic: g.topic.name, Group: g.name, PageSize: 7, PageToken: token})
		return page.GetDeadLetters(), page.GetNextPageToken()
	})
}

func (g *group) listDeadDeliveries() []*pb.Delivery {
	return mapSlice(g.listDeadLetters(), (*pb.DeadLetter).GetDelivery)
}

// redrive redrives the dead letters with the given ids, or all if ids is empty, and returns the count.
func (g *group) redrive(ids ...string) int64 {
	g.t.Helper()
	request := &pb.RedriveDeadLettersRequest{Topic: g.topic.name, Group: g.name, Ids: ids, All: len(ids) == 0}
	return mustCallRPC(g.t, g.topic.nextBroker().RedriveDeadLetters, request).GetCount()
}

// deleteDeadLetters deletes the dead letters with the given ids, or all if ids is empty, and returns the count.
func (g *group) deleteDeadLetters(ids ...string) int64 {
	g.t.Helper()
	request := &pb.DeleteDeadLettersRequest{Topic: g.topic.name, Group: g.name, Ids: ids, All: len(ids) == 0}
	return mustCallRPC(g.t, g.topic.nextBroker().DeleteDeadLetters, request).GetCount()
}

func (g *group) seek(start pb.Start) {
	g.t.Helper()
	mustCallRPC(g.t, g.topic.nextBroker().SeekGroup,
		&pb.SeekGroupRequest{Topic: g.topic.name, Group: g.name, Start: start})
}

func (g *group) delete() {
	g.t.Helper()
	mustCallRPC(g.t, g.topic.nextBroker().DeleteGroup, &pb.DeleteGroupRequest{Topic: g.topic.name, Group: g.name})
}

// getMessageStatus returns this group's entry in the GetMessage response.
func (g *group) getMessageStatus(id string) *pb.Standing {
	g.t.Helper()
	for _, s := range g.topic.getMessage(id).GetGroups() {
		if s.GetGroup() == g.name {
			return s
		}
	}
	require.Fail(g.t, "GetMessage has no status for the group")
	return nil
}

// waitForState polls until message id has the expected state in this group.
func (g *group) waitForState(id string, expected pb.MessageState) *pb.Standing {
	g.t.Helper()
	wait.UntilEqual(g.t, expected.String(), func() string { return g.getMessageStatus(id).GetState().String() })
	return g.getMessageStatus(id)
}

// newGroupInEveryState creates a group with a message in every stored state. It returns the group and two
// unsettled deliveries: one retrying, then one in flight.
func (tp *topic) newGroupInEveryState() (g *group, unsettled []*pb.Delivery) {
	tp.t.Helper()
	g = tp.createGroup()
	tp.publish(newNumberedMessages(4, withKeyCount(4), withAllPriorities)...)
	pulled := g.pull(4)
	g.ack(pulled[0])
	g.nack(reject, pulled[1])
	g.retryAfter(longDelay, pulled[2])
	tp.publish(&pb.Message{Key: pulled[3].GetKey(), Text: "ready", IdempotencyKey: "once"},
		newDelayedMessage(longDelay, "key0", "scheduled"))
	g.waitForCounts(groupCounts{ready: 1, inFlight: 1, retrying: 1, dead: 1})
	return g, pulled[2:]
}
