package redistest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/redistest"
)

func TestRedisKeepsKeyThroughRestartOrFailover(t *testing.T) {
	for _, topology := range redistest.Topologies {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			r := redistest.Start(t, redistest.Options{Topology: topology, Replicas: 1, TLS: true, ACL: "+ping"})
			primary := r.PrimaryOf("k")
			pipe := primary.Client().Pipeline()
			pipe.Set(t.Context(), "k", "v", 0)
			pipe.Do(t.Context(), "wait", 1, 0)
			_, err := pipe.Exec(t.Context())
			require.NoError(t, err)
			if topology == redistest.Single {
				require.NoError(t, primary.Restart())
				require.Same(t, primary, r.PrimaryOf("k"))
			} else {
				require.NoError(t, r.Failover(primary))
				require.NotSame(t, primary, r.PrimaryOf("k"))
			}
			keys, err := r.Keys("*")
			require.NoError(t, err)
			require.Equal(t, []string{"k"}, keys)
		})
	}
}
