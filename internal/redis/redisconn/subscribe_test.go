package redisconn

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/redis/pubsub"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

const gapEvent = "(gap)"

// listen returns a Go channel that receives each payload, and gapEvent for each gap.
func listen(t *testing.T, conn *Conn, channel string) (*pubsub.Subscription, <-chan string) {
	events := make(chan string, 16)
	subscription := conn.Listen(channel, pubsub.Listener{
		Message: func(payload []byte) { events <- string(payload) },
		Gap:     func() { events <- gapEvent },
	})
	t.Cleanup(subscription.Close)
	return subscription, events
}

func requireEvent(t *testing.T, events <-chan string, expected string) {
	t.Helper()
	select {
	case actual := <-events:
		require.Equal(t, expected, actual)
	case <-time.After(wait.Timeout):
		require.FailNow(t, "timed out", "expected event %q", expected)
	}
}

func TestListenSharesSubscriptionUntilLastClose(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{})
	conn := connect(t, r.URL(), defaultOptions)
	countSubscribers := func() int64 { return r.Client().PubSubShardNumSub(t.Context(), "c").Val()["c"] }
	for range 200 {
		first, _ := listen(t, conn, "c")
		second, events := listen(t, conn, "c")
		require.NoError(t, second.WaitUntilReady(t.Context()))
		first.Close()
		require.NoError(t, conn.Publish(t.Context(), Message{"c", []byte("hello")}))
		requireEvent(t, events, "hello")
		require.EqualValues(t, 1, countSubscribers())
		second.Close()
	}
	wait.UntilEqual(t, 0, countSubscribers)
}

func TestListenReportsGapOnlyForInterruptedChannels(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Topology: redistest.Cluster})
	conn := connect(t, r.URL(), defaultOptions)
	const channelCount = 3000
	var subscriptions [channelCount]*pubsub.Subscription
	var events [channelCount]<-chan string
	for i := range channelCount {
		subscriptions[i], events[i] = listen(t, conn, strconv.Itoa(i))
	}
	for _, subscription := range subscriptions {
		require.NoError(t, subscription.WaitUntilReady(t.Context()))
	}
	source := r.PrimaryOf("0")
	otherNodes := slices.DeleteFunc(r.Nodes(), func(n *redistest.Node) bool { return n == source })
	target, disconnected := otherNodes[0], otherNodes[1]
	require.NoError(t, r.MoveSlot(Slot("0"), target))
	require.NoError(t, disconnected.Client().ClientKillByFilter(t.Context(), "type", "pubsub").Err())
	for i := range channelCount {
		channel := strconv.Itoa(i)
		if Slot(channel) == Slot("0") || conn.getPrimary(channel).addr == disconnected.Addr() {
			requireEvent(t, events[i], gapEvent)
		}
		require.NoError(t, conn.Publish(t.Context(), Message{channel, []byte(channel)}))
		requireEvent(t, events[i], channel)
	}
}

func TestListenReportsPublishOnDemotedPrimaryAsGap(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Topology: redistest.Sentinel})
	oldPrimary := r.Nodes()[0]
	subscription, events := listen(t, connect(t, r.URL(), defaultOptions), "c")
	require.NoError(t, subscription.WaitUntilReady(t.Context()))
	// Without these commands, Sentinel can neither reconfigure the old primary nor close its connections.
	require.NoError(t, oldPrimary.Client().ACLSetUser(t.Context(), "default", "-slaveof", "-client|kill").Err())
	require.NoError(t, r.Failover(oldPrimary))
	requireEvent(t, events, gapEvent)
	require.EqualValues(t, 1, oldPrimary.Client().SPublish(t.Context(), "c", "late").Val())
	requireEvent(t, events, gapEvent)
}

func TestWaitUntilReadyFailsForDeniedChannelOrUnreachableRedis(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{ACL: "&allowed +@all"})
	conn := connect(t, r.URL(), defaultOptions)
	denied, _ := listen(t, conn, "denied")
	allowed, events := listen(t, conn, "allowed")
	require.ErrorIs(t, denied.WaitUntilReady(t.Context()), apierror.Internal)
	require.True(t, denied.IsRejected())
	require.NoError(t, allowed.WaitUntilReady(t.Context()))

	r.Nodes()[0].Kill()
	wait.Until(t, "WaitUntilReady fails", func() bool { return allowed.WaitUntilReady(t.Context()) != nil })
	require.ErrorIs(t, allowed.WaitUntilReady(t.Context()), apierror.RedisUnavailable)
	require.NoError(t, r.Nodes()[0].Restart())
	requireEvent(t, events, gapEvent)
}
