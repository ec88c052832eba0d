package behaviour

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// publishBacklog publishes n messages whose payload is the name of priority.
func (tp *topic) publishBacklog(priority pb.Priority, n int) {
	tp.publishInBatches(100,
		newNumberedMessages(n, func(_ int, m *pb.Message) { m.Priority, m.Text = priority, priority.String() }))
}

func countByPriority(deliveries []*pb.Delivery, priority pb.Priority) int {
	return strings.Count(strings.Join(getPayloads(deliveries), " "), priority.String())
}

func TestPriorityDeliversHighestFirst(t *testing.T) {
	runOnBothLayouts(t, func(_ *testing.T, tp *topic) {
		tp.publishBacklog(low, 1)
		tp.publishBacklog(normal, 1)
		tp.publishBacklog(high, 1)
		g := tp.createGroup()
		for _, expected := range []pb.Priority{high, normal, low} {
			g.requireNextDelivery(expected.String(), 1)
		}
	})
}

func TestPriorityAppliesAcrossPartitions(t *testing.T) {
	tp := newTopic(t).configure(partitioned.newConfig())
	tp.publish(newNumberedMessages(400, withKeyCount(400), func(_ int, m *pb.Message) { m.Priority = low })...)
	tp.publishBacklog(high, 100) // One keyless request is stored in one partition.
	require.Greater(t, countByPriority(tp.createGroup().consumeOneByOne(40), high), 30)
}

func (g *group) consumeOneByOne(n int) (received []*pb.Delivery) {
	for range n {
		received = append(received, g.consume(1)...)
	}
	return received
}

func TestPriorityWeightsPreventStarvation(t *testing.T) {
	runOnBothLayouts(t, func(t *testing.T, tp *topic) {
		for _, priority := range []pb.Priority{low, normal, high} {
			tp.publishBacklog(priority, 400)
		}
		for _, size := range []int{1, 105} {
			g := tp.createGroup()
			var received []*pb.Delivery
			for len(received) < 210 {
				received = append(received, g.consume(size)...)
			}
			require.InDelta(t, 160, countByPriority(received, high), 16, "pulling %d at a time", size)
			require.InDelta(t, 40, countByPriority(received, normal), 12, "pulling %d at a time", size)
			require.InDelta(t, 10, countByPriority(received, low), 5, "pulling %d at a time", size)
		}
	})
}

func TestPriorityHighOvertakesDrainingBacklog(t *testing.T) {
	runOnAllVariants(t, func(t *testing.T, tp *topic) {
		tp.publishBacklog(low, 1000)
		g := tp.createGroup()
		s := g.subscribeWithWindow(1)
		inFlight := s.receive(1)
		tp.publish(&pb.Message{Text: high.String(), Priority: high, Delay: durationpb.New(shortDelay)})
		wait.UntilEqual(t, 1001, tp.getStoredCount)
		for overtaken := 0; getPayload(inFlight[0]) != high.String(); overtaken++ {
			require.Less(t, overtaken, 21)
			g.ack(inFlight...)
			inFlight = s.receive(1)
		}
	})
}
