package topology

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/server"
)

func useRelaxedDurability(c *server.Config) { c.Durability = server.Relaxed }

func TestStartRejectsUnsafeRedisUnlessRelaxed(t *testing.T) {
	t.Parallel()
	runOnTopologies(t, redistest.Topologies, func(t *testing.T, topology redistest.Topology) {
		// Hosted Redis blocks CONFIG. On a Cluster, one unsafe primary is enough.
		r := redistest.Start(t, redistest.Options{Topology: topology, ACL: "~* &* +@all -config"})
		primaries := r.Primaries()
		lastPrimary := primaries[len(primaries)-1].Client()
		for _, c := range []struct{ setting, unsafeValue, safeValue string }{
			{"maxmemory-policy", "allkeys-lru", "noeviction"},
			{"appendonly", "no", "yes"},
		} {
			require.NoError(t, lastPrimary.ConfigSet(t.Context(), c.setting, c.unsafeValue).Err())
			b, err := brokertest.Launch(r.URL())
			if err == nil {
				b.Stop()
			}
			require.ErrorContains(t, err, c.setting+" "+c.safeValue)
			require.NotContains(t, err.Error(), "secret")
			mustCallRPC(t, brokertest.Start(t, r.URL(), useRelaxedDurability).Publish, newTopicRequest("t", "hello"))
			require.NoError(t, lastPrimary.ConfigSet(t.Context(), c.setting, c.safeValue).Err())
		}
	})
}

func TestStartAcceptsUnixSocketAndDatabaseNumber(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "leat") // the path of t.TempDir can exceed the limit for a socket
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	socket := filepath.Join(dir, "redis.sock")
	r := redistest.Start(t, redistest.Options{Args: []string{"--unixsocket", socket}})
	b := brokertest.Start(t, "unix://"+socket+"?db=3")
	s := subscribe(t, b, &leatv1.SubscribeRequest{Topic: "t", Group: "g"})
	mustCallRPC(t, b.Publish, newTopicRequest("t", "hello"))
	s.requireTexts("hello")
	keyspace := r.Client().Info(t.Context(), "keyspace").Val()
	require.Contains(t, keyspace, "db3:")
	require.NotContains(t, keyspace, "db0:")
}

func TestNamespacesIsolateKeysAndChannels(t *testing.T) {
	t.Parallel()
	topologies := []redistest.Topology{redistest.Single, redistest.Cluster}
	runOnTopologies(t, topologies, func(t *testing.T, topology redistest.Topology) {
		r := redistest.Start(t, redistest.Options{Topology: topology})
		brokers, streams := map[string]*brokertest.Broker{}, map[string][]*stream{}
		for _, name := range []string{"blue", "blue2"} {
			b := brokertest.Start(t, r.URL(), func(c *server.Config) { c.Namespace = name })
			brokers[name] = b
			streams[name] = []*stream{
				subscribeToChannels(t, b, "news"),
				subscribeToChannels(t, b, "*"),
				subscribe(t, b, &leatv1.SubscribeRequest{Topic: "t", Group: "g", AutoAck: true}),
			}
		}
		for _, name := range []string{"blue", "blue2", "blue"} {
			mustCallRPC(t, brokers[name].Publish, newChannelRequest("news", name))
			mustCallRPC(t, brokers[name].Publish, newTopicRequest("t", name))
			for _, s := range streams[name] {
				s.requireTexts(name)
			}
		}
		mustCallRPC(t, brokers["blue"].DeleteTopic, &leatv1.DeleteTopicRequest{Topic: "t"})
		subscribe(t, brokers["blue2"], &leatv1.SubscribeRequest{Topic: "t"}).requireTexts("blue2")
		mustCallRPC(t, brokers["blue2"].Publish, newTopicRequest("private", "hello"))
		_, err := brokers["blue"].GetTopic(t.Context(), &leatv1.GetTopicRequest{Topic: "private"})
		requireCode(t, err, codes.NotFound)

		keys, err := r.Keys("*")
		require.NoError(t, err)
		for _, key := range keys {
			namespace, _, _ := strings.Cut(key, ":")
			assert.Contains(t, brokers, namespace, "key %q is in no namespace", key)
		}
	})
}
