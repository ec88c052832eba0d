package behaviour

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/server"
)

var (
	nameCounter atomic.Int64

	// sharedCluster serves most tests. dedicatedCluster serves the tests that must act before a deadline, so that
	// their RPCs do not queue behind those of the other tests.
	sharedCluster, dedicatedCluster = new(testCluster), new(testCluster)
)

// getTopology reads the variable on every call, because the go test cache tracks only reads made during a test.
func getTopology() redistest.Topology {
	return cmp.Or(redistest.Topology(os.Getenv("LEAT_TEST_TOPOLOGY")), redistest.Single)
}

// testCluster is one leat deployment: a Redis, a namespace in it and two brokers.
type testCluster struct {
	redis     *redistest.Redis
	namespace string
	brokers   [2]*brokertest.Broker
}

func TestMain(m *testing.M) {
	if err := setUpAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func setUpAndRun(m *testing.M) error {
	// The tests are mostly idle, so parallelism exceeds the core count. Command-line flags are parsed later and
	// override these defaults.
	for name, value := range map[string]string{"test.parallel": "32", "rapid.checks": "10", "rapid.steps": "60"} {
		if err := flag.Set(name, value); err != nil {
			return err
		}
	}
	for _, s := range []*testCluster{sharedCluster, dedicatedCluster} {
		redis, err := redistest.Launch(redistest.Options{Topology: getTopology()})
		if err != nil {
			return err
		}
		defer redis.Stop()
		s.redis, s.namespace = redis, "leat"
		for i := range s.brokers {
			if s.brokers[i], err = brokertest.Launch(redis.URL()); err != nil {
				return err
			}
			defer s.brokers[i].Stop()
		}
	}
	m.Run()
	return nil
}

// newUniqueName returns a name that no other name in this test run equals or contains.
func newUniqueName(kind string) string { return fmt.Sprintf("%s%06d", kind, nameCounter.Add(1)) }

// startCluster starts two brokers in a new namespace of redis.
func startCluster(t *testing.T, redis *redistest.Redis, options ...func(*server.Config)) *testCluster {
	t.Helper()
	s := &testCluster{redis: redis, namespace: newUniqueName("namespace")}
	for i := range s.brokers {
		s.brokers[i] = s.startBroker(t, options...)
	}
	return s
}

func (s *testCluster) startBroker(t *testing.T, options ...func(*server.Config)) *brokertest.Broker {
	t.Helper()
	return brokertest.Start(t, s.redis.URL(), append(options, func(c *server.Config) { c.Namespace = s.namespace })...)
}

// startClusterWithOwnRedis also starts a Redis, for tests that fill, flush or measure it.
func startClusterWithOwnRedis(t *testing.T, redisArgs ...string) *testCluster {
	t.Helper()
	return startCluster(t, redistest.Start(t, redistest.Options{Topology: getTopology(), Args: redisArgs}))
}

// listKeys returns the Redis keys that match glob after the namespace prefix.
func (s *testCluster) listKeys(t testingT, glob string) []string {
	t.Helper()
	keys, err := s.redis.Keys(s.namespace + ":" + glob)
	require.NoError(t, err)
	return keys
}
