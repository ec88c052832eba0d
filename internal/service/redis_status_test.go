package service

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

var durableRedisArgs = []string{"--appendfsync", "always", "--maxmemory", "1gb"}

func describeRedisAt(t *testing.T, url string, options redisconn.Options) *leatv1.GetStatusResponse {
	t.Helper()
	options.URL = url
	conn, err := redisconn.Open(t.Context(), options)
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	facts, err := conn.GetFacts(t.Context())
	require.NoError(t, err)
	return DescribeRedis(facts)
}

// requireRiskFixes requires one risk for each element of expectedFixes, whose fix contains that element.
func requireRiskFixes(t *testing.T, status *leatv1.GetStatusResponse, expectedFixes ...string) {
	t.Helper()
	require.Len(t, status.GetRisks(), len(expectedFixes))
	for i, expected := range expectedFixes {
		require.Contains(t, status.GetRisks()[i].GetFix(), expected)
	}
}

func TestDescribeRedisReportsPossibleDataLoss(t *testing.T) {
	t.Parallel()
	automatic := redisconn.Options{MinReplicas: redisconn.MinReplicasAuto}
	relaxed := redisconn.Options{MinReplicas: redisconn.MinReplicasAuto, Relaxed: true}
	oneRequired := redisconn.Options{MinReplicas: 1}
	replicated := redistest.Options{Replicas: 1, Args: durableRedisArgs}
	const noLoss = "A crash of Redis loses no confirmed message. A failover loses no"
	for name, c := range map[string]struct {
		redis           redistest.Options
		conn            redisconn.Options
		expectedSummary string
		expectedFixes   []string
	}{
		"required replica": {replicated, oneRequired, noLoss, nil},
		"unlisted replica": {replicated, automatic, "A failover can lose", []string{"--min-replicas 1"}},
		"relaxed":          {replicated, relaxed, "can lose the latest", []string{"--durability safe"}},
		"min-replicas 0":   {replicated, redisconn.Options{}, "can lose the latest", []string{"--min-replicas 1"}},
		"two replicas": {
			redistest.Options{Topology: redistest.Sentinel, Replicas: 2, Args: durableRedisArgs},
			automatic, "furthest ahead", nil,
		},
		"too few replicas": {
			redistest.Options{Args: durableRedisArgs}, oneRequired, "refused", []string{"--min-replicas"},
		},
		"Redis defaults": {
			redistest.Options{}, automatic,
			"last second", []string{"appendfsync always", "Add a replica", "Set maxmemory"},
		},
		"no fsync on rewrite": {
			redistest.Options{
				Replicas: 1, Args: slices.Concat(durableRedisArgs, []string{"--no-appendfsync-on-rewrite", "yes"}),
			},
			oneRequired, "during an AOF rewrite", []string{"no-appendfsync-on-rewrite no"},
		},
		"CONFIG denied": {
			redistest.Options{Replicas: 1, Args: durableRedisArgs, ACL: "+@all -config"},
			oneRequired, "if its appendfsync", []string{"CONFIG GET"},
		},
		"cache": {
			redistest.Options{
				Args: []string{"--appendonly", "no", "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"},
			},
			relaxed, "evicted", []string{"appendonly yes", "Add a replica", "noeviction"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			status := describeRedisAt(t, redistest.Start(t, c.redis).URL(), c.conn)
			require.Contains(t, status.GetSummary(), c.expectedSummary)
			require.EqualValues(t, c.redis.Replicas, status.GetReplicas())
			require.Positive(t, status.GetUsedMemoryBytes())
			requireRiskFixes(t, status, c.expectedFixes...)
		})
	}
}

func TestDescribeRedisNamesListedReplicaThatIsDown(t *testing.T) {
	t.Parallel()
	for _, topology := range []redistest.Topology{redistest.Sentinel, redistest.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			r := redistest.Start(t, redistest.Options{
				Topology: topology, Primaries: 1, Replicas: 1, Args: durableRedisArgs,
			})
			automatic := redisconn.Options{MinReplicas: redisconn.MinReplicasAuto}
			status := describeRedisAt(t, r.URL(), automatic)
			require.Contains(t, status.GetSummary(), "A failover loses no confirmed message")
			requireRiskFixes(t, status)

			replica := r.Nodes()[1]
			replica.Kill()
			wait.Until(t, "no replica is in sync", func() bool {
				status = describeRedisAt(t, r.URL(), automatic)
				return status.GetReplicas() == 0
			})
			require.Contains(t, status.GetSummary(), "are refused")
			requireRiskFixes(t, status, "Restore them", "--min-replicas")
			require.Contains(t, status.GetRisks()[0].GetProblem(), replica.Addr())
			require.Contains(t, describeRedisAt(t, r.URL(), redisconn.Options{}).GetSummary(), "A failover can lose")
		})
	}
}

func TestDescribeRedisReportsUnknownMaxmemory(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Args: durableRedisArgs})
	url := redistest.StartProxy(t, r.Nodes()[0], "maxmemory").URL()
	status := describeRedisAt(t, url, redisconn.Options{})
	require.EqualValues(t, 1<<30, status.GetMaxMemoryBytes())
	requireRiskFixes(t, status, "Add a replica")

	require.NoError(t, r.Client().ACLSetUser(t.Context(), "default", "-config").Err())
	status = describeRedisAt(t, url, redisconn.Options{})
	require.Zero(t, status.GetMaxMemoryBytes())
	requireRiskFixes(t, status, "appendfsync", "Add a replica", "75% of the memory limit")
}

func TestDescribeRedisCombinesPrimaries(t *testing.T) {
	healthy := redisconn.PrimaryFacts{
		AOFEnabled: true, AppendFsync: "always", UsedMemoryBytes: 10, MaxMemoryBytes: 100, MaxMemoryKnown: true,
		InSyncReplicaCount: 2, MinReplicas: 1,
	}
	degraded := healthy
	degraded.AppendFsync = "everysec"
	degraded.InSyncReplicaCount = 1
	degraded.MaxMemoryBytes = 0
	degraded.DiskError = errors.New("no space left")
	status := DescribeRedis(&redisconn.Facts{
		Primaries:        []redisconn.PrimaryFacts{healthy, degraded, degraded},
		UnreachableAddrs: []string{"h:1"},
	})
	require.EqualValues(t, 4, status.GetPrimaries())
	require.EqualValues(t, 1, status.GetReplicas())
	require.EqualValues(t, 30, status.GetUsedMemoryBytes())
	require.Zero(t, status.GetMaxMemoryBytes())
	require.Contains(t, status.GetSummary(), "last second")
	require.Contains(t, status.GetSummary(), "furthest ahead")
	requireRiskFixes(t, status, "Restart it", "Free disk space", "appendfsync always", "Set maxmemory")
}
