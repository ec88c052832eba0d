package topology

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/server"
)

func TestChannelsBroadcastOnEveryTopology(t *testing.T) {
	t.Parallel()
	runOnTopologies(t, redistest.Topologies, func(t *testing.T, topology redistest.Topology) {
		r := redistest.Start(t, redistest.Options{Topology: topology})
		withClassicChannels := func(c *server.Config) { c.ClassicChannels = []string{"old.*", "old.a"} }
		a := brokertest.Start(t, r.URL(), withClassicChannels)
		b := brokertest.Start(t, r.URL(), withClassicChannels)

		t.Run("every subscriber gets each message once, in order, with key and attributes", func(t *testing.T) {
			streams := []*stream{
				subscribeToChannels(t, a, "news.eu"),
				subscribeToChannels(t, a, "news.eu"),
				subscribeToChannels(t, b, "news.*", "*.eu"),
				subscribeToChannels(t, b, "news.eu", "n*"),
			}
			const redisChannel = "leat:news.eu"
			subscriberCounts := r.PrimaryOf(redisChannel).Client().PubSubShardNumSub(t.Context(), redisChannel).Val()
			assert.EqualValues(t, 2, subscriberCounts[redisChannel], "each broker has one subscription")
			var sent []*leatv1.Message
			for i := range 100 {
				request := newChannelRequest("news.eu", strconv.Itoa(i))
				if i%3 == 0 {
					attributes := map[string]string{"i": strconv.Itoa(i)}
					request.Messages = append(request.Messages, &leatv1.Message{Key: "k", Attributes: attributes})
				}
				mustCallRPC(t, []*brokertest.Broker{a, b}[i%2].Publish, request)
				sent = append(sent, request.GetMessages()...)
			}
			for _, s := range streams {
				for _, expected := range sent {
					actual := s.receiveDelivery()
					require.Equal(t, "news.eu", actual.GetChannel())
					require.Equal(t, expected.GetText(), string(actual.GetData()))
					require.Equal(t, expected.GetKey(), actual.GetKey())
					require.Equal(t, expected.GetAttributes(), actual.GetAttributes())
				}
			}
		})

		t.Run("a pattern receives every matching channel", func(t *testing.T) {
			s := subscribeToChannels(t, b, "*.any")
			expected := map[string]bool{}
			for i := range 60 {
				channel := fmt.Sprint(i, ".any")
				expected[channel] = true
				mustCallRPC(t, a.Publish, newChannelRequest(channel, channel))
				mustCallRPC(t, a.Publish, newChannelRequest(channel+"thing", "unexpected"))
			}
			for len(expected) > 0 {
				actual := s.receiveText()
				require.Contains(t, expected, actual)
				delete(expected, actual)
			}
		})

		t.Run("a raw SPUBLISH reaches subscribers of the exact name", func(t *testing.T) {
			s := subscribeToChannels(t, a, "raw")
			require.NoError(t, r.Client().SPublish(t.Context(), "leat:raw", "hello").Err())
			s.requireTexts("hello")
		})

		t.Run("a classic PUBLISH on any node is delivered once", func(t *testing.T) {
			streams := []*stream{subscribeToChannels(t, a, "old.a"), subscribeToChannels(t, b, "old.a", "old.*")}
			for _, n := range r.Primaries() {
				for _, text := range []string{"first", "second"} {
					require.NoError(t, n.Client().Publish(t.Context(), "old.a", text).Err())
					for _, s := range streams {
						s.requireTexts(text)
					}
				}
			}
		})

		t.Run("the largest messages fit a client's default limit", func(t *testing.T) {
			s := subscribeToChannels(t, b, "large")
			large := strings.Repeat("x", limits.MaxMessageBytes)
			texts := []string{large, large, large, large, large, "small"}
			mustCallRPC(t, a.Publish, newChannelRequest("large", texts...))
			s.requireTexts(texts...)
		})

		t.Run("subscriptions are restored with a gap after a lost connection", func(t *testing.T) {
			requireResubscribe(t, r, a, func(channel string) {
				primary := r.PrimaryOf(channel)
				require.NoError(t, primary.Client().ClientKillByFilter(t.Context(), "type", "pubsub").Err())
			})
		})

		if topology == redistest.Cluster {
			t.Run("subscriptions follow their slot with a gap", func(t *testing.T) {
				requireResubscribe(t, r, a, func(channel string) {
					target := getNextNode(r.PrimaryOf(channel), r.Primaries())
					require.NoError(t, r.MoveSlot(redisconn.Slot(channel), target))
				})
			})
		}
	})
}

func TestChannelsResubscribeWithGapAfterFailover(t *testing.T) {
	t.Parallel()
	runOnTopologies(t, failoverTopologies, func(t *testing.T, topology redistest.Topology) {
		r := redistest.Start(t, redistest.Options{Topology: topology, Replicas: 1})
		s := subscribeToChannels(t, brokertest.Start(t, r.URL()), "news")
		primary := r.PrimaryOf("leat:news")
		primary.Kill()
		require.NoError(t, r.Failover(primary))
		s.requireTexts(gapText)
		retryUntilConfirmed(t, brokertest.Start(t, r.URL()), newChannelRequest("news", "after"))
		s.receiveUntil("after")
	})
}

// requireResubscribe interrupts the Redis subscription of a channel name, and then that of a pattern. Each stream
// must report a gap and continue.
func requireResubscribe(t *testing.T, r *redistest.Redis, b *brokertest.Broker, interrupt func(channel string)) {
	for _, nameOrPattern := range []string{"back.up", "back.*"} {
		wait.Until(t, "earlier streams have unsubscribed", func() bool {
			return len(listBroadcastChannels(t.Context(), r)) == 0
		})
		s := subscribeToChannels(t, b, nameOrPattern)
		interrupt(listBroadcastChannels(t.Context(), r)[0])
		s.requireTexts(gapText)
		mustCallRPC(t, b.Publish, newChannelRequest("back.up", "after"))
		s.receiveUntil("after")
		s.close()
	}
}

// listBroadcastChannels lists the subscribed Redis channels that carry broadcasts, without the event channels.
func listBroadcastChannels(ctx context.Context, r *redistest.Redis) (channels []string) {
	for _, n := range r.Primaries() {
		for _, pattern := range []string{"leat:back.up", "leat:#mirror*"} {
			channels = append(channels, n.Client().PubSubShardChannels(ctx, pattern).Val()...)
		}
	}
	return channels
}
