package topology

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func waitForReadyzStatus(t *testing.T, b *brokertest.Broker, expected int) {
	t.Helper()
	wait.Until(t, "/readyz returns "+strconv.Itoa(expected), func() bool {
		response, err := http.Get("http://" + b.HTTPAddr + "/readyz")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode == expected
	})
}

func TestSubscribeContinuesAfterRedisRestart(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(*redistest.Node) error{
		"with data": (*redistest.Node).Restart, "empty": (*redistest.Node).RestartEmpty,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := redistest.Start(t, redistest.Options{Args: []string{"--appendfsync", "always"}})
			b := brokertest.Start(t, r.URL())
			mustCallRPC(t, b.Publish, newTopicRequest("t", "before"))
			worker := subscribe(t, b, &leatv1.SubscribeRequest{Topic: "t", Group: "g", MaxInFlight: 10})
			follower := subscribe(t, b, &leatv1.SubscribeRequest{Topic: "t"})
			listener := subscribeToChannels(t, b, "news")
			worker.requireTexts("before")
			follower.requireTexts("before")

			r.Nodes()[0].Kill()
			waitForReadyzStatus(t, b, http.StatusServiceUnavailable)
			// A call that waited for Redis would fail with DEADLINE_EXCEEDED.
			ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
			defer cancel()
			for _, request := range []*leatv1.PublishRequest{
				newTopicRequest("t", "refused"),
				newTopicRequest("new", "refused"),
				newChannelRequest("news", "refused"),
			} {
				_, err := b.Publish(ctx, request)
				requireCode(t, err, codes.Unavailable)
			}
			_, err := b.GetGroup(ctx, &leatv1.GetGroupRequest{Topic: "t", Group: "g"})
			requireCode(t, err, codes.Unavailable)

			require.NoError(t, restart(r.Nodes()[0]))
			waitForReadyzStatus(t, b, http.StatusOK)
			listener.requireTexts(gapText)
			mustCallRPC(t, b.Publish, newChannelRequest("news", "after"))
			mustCallRPC(t, b.Publish, newTopicRequest("t", "after"))
			listener.requireTexts("after")
			worker.receiveUntil("after", "before")
			follower.receiveUntil("after")
		})
	}
}

func TestConnectionCountIsIndependentOfStreamsAndTopics(t *testing.T) {
	t.Parallel()
	topologies := []redistest.Topology{redistest.Single, redistest.Cluster}
	runOnTopologies(t, topologies, func(t *testing.T, topology redistest.Topology) {
		r := redistest.Start(t, redistest.Options{Topology: topology, ACL: "~* &* +@all"})
		b := brokertest.Start(t, r.URL())
		var streams []*stream
		for i := range 150 {
			name := strconv.Itoa(i)
			streams = append(streams, subscribe(t, b, &leatv1.SubscribeRequest{Topic: name, Group: "g"}),
				subscribe(t, b, &leatv1.SubscribeRequest{Topic: name}), subscribeToChannels(t, b, name))
			mustCallRPC(t, b.Publish, newTopicRequest(name, "hello"))
			mustCallRPC(t, b.Publish, newChannelRequest(name, "hello"))
		}
		for _, s := range streams {
			s.requireTexts("hello")
		}
		connectionCount := 0
		for _, n := range r.Nodes() {
			connectionCount += strings.Count(n.Client().ClientList(t.Context()).Val(), " user="+redistest.User+" ")
			list, err := n.Client().Do(t.Context(), "client", "list", "type", "pubsub").Text()
			require.NoError(t, err)
			assert.Equal(t, 1, strings.Count(list, "\n"), "Pub/Sub connections: %s", list)
		}
		assert.Positive(t, connectionCount)
		assert.Less(t, connectionCount, 50)
	})
}
