package behaviour

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/status"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/server"
)

// streamKinds maps each kind of topic stream to the group that it subscribes to.
var streamKinds = map[string]string{"group": "workers", "follower": ""}

// requireErrorEnd requires the broker to end s with an error.
func (s *stream) requireErrorEnd() {
	s.t.Helper()
	_, err := s.waitForEnd()
	require.Error(s.t, err)
	require.NotEmpty(s.t, status.Convert(err).Details(), "the error has no reason: %v", err)
}

func TestSubscribeEndsWhenRedisUserLosesPermission(t *testing.T) {
	t.Parallel()
	for kind, groupName := range streamKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t, redistest.Options{})
			setUser := func(rules ...string) {
				require.NoError(t, redis.Client().ACLSetUser(t.Context(), "restricted", rules...).Err())
			}
			setUser("on", ">password", "~*", "&*", "+@all")
			cluster := startCluster(t, redis)
			restrictedBroker := cluster.startBroker(t, func(c *server.Config) {
				c.Redis = "redis://restricted:password@" + redis.Primaries()[0].Addr()
			})
			tp := cluster.newTopicHandle(t).configure(packed.newConfig())
			s := openStream(t, restrictedBroker, &pb.SubscribeRequest{Topic: tp.name, Group: groupName})

			setUser("-@scripting", "-@stream")
			tp.publish(newMessage("makes the stream read from Redis"))
			s.requireErrorEnd()
		})
	}
}

func TestSubscribeEndsWhenPartitionHasNewerFormat(t *testing.T) {
	t.Parallel()
	for kind, groupName := range streamKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			tp := startCluster(t, sharedCluster.redis).newTopicHandle(t).configure(packed.newConfig())
			tp.publish(newMessage("job"))
			s := tp.follow(&pb.SubscribeRequest{Group: groupName})
			if received := s.receive(1); groupName != "" {
				tp.newGroupHandle(groupName).ack(received...) // The stream has credit again.
			}

			stateKey := strings.TrimSuffix(tp.getLogKey(), "log") + "state"
			require.NoError(t, tp.cluster.redis.Client().SetRange(t.Context(), stateKey, 0, "\x7f").Err())
			s.requireErrorEnd()
		})
	}
}
