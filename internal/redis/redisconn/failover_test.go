package redisconn

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// After a failover, Sentinel leaves the old primary writable for some seconds, with the replicas that it did not
// promote.
func TestCallConfirmsNoWriteOnDemotedPrimary(t *testing.T) {
	t.Parallel()
	for _, replicaCount := range []int{1, 2} {
		t.Run(strconv.Itoa(replicaCount), func(t *testing.T) {
			t.Parallel()
			r := redistest.Start(t, redistest.Options{Topology: redistest.Sentinel, Replicas: replicaCount})
			oldPrimary := r.Nodes()[0]
			conn := connect(t, r.URL(), defaultOptions)
			failoverResult := make(chan error, 1)
			go func() { failoverResult <- r.Failover(oldPrimary) }()
			var confirmedKeys []string
			writeCount := 0
			writeKey := func() bool {
				writeCount++
				key := strconv.Itoa(writeCount)
				err := tryCall(t, conn, durableIncr, key)
				if err == nil {
					confirmedKeys = append(confirmedKeys, key)
				}
				return err == nil
			}
			wait.Until(t, "the connection uses the new primary", func() bool {
				writeKey()
				return len(failoverResult) > 0 && conn.getPrimary("").addr != oldPrimary.Addr()
			})
			require.NoError(t, <-failoverResult)
			newPrimary := r.PrimaryOf("")
			if replicaCount == 1 {
				startReplication(t, oldPrimary, newPrimary) // Sentinel would do this only after several seconds.
			}
			wait.Until(t, "the new primary confirms a write", writeKey)
			storedCount, err := newPrimary.Client().Exists(t.Context(), confirmedKeys...).Result()
			require.NoError(t, err)
			require.EqualValues(t, len(confirmedKeys), storedCount)
		})
	}
}

// The calls wait in the socket buffers of the frozen primary, which executes them when it resumes.
func TestCallReportsNoSuccessFromPrimaryReplacedDuringStall(t *testing.T) {
	t.Parallel()
	runOnTopologies(t, failoverTopologies, func(t *testing.T, topology redistest.Topology) {
		r := redistest.Start(t, redistest.Options{Topology: topology, Replicas: 1})
		conn := connect(t, r.URL(), defaultOptions)
		const key, idempotentKey = "{k}once", "{k}idempotent"
		oldPrimary := r.PrimaryOf(key)
		replica := r.ReplicasOf(oldPrimary)[0]
		requireResult(t, conn, durableIncr, "{k}before", 1)
		openPooledConnections(t, conn.getPrimary(key), 2)

		oldPrimary.Pause()
		stallElapsed := time.After(4 * slowWriteThreshold)
		result, idempotentResult := startCall(t, conn, incr, key), startCall(t, conn, idempotentIncr, idempotentKey)
		if topology == redistest.Cluster {
			require.NoError(t, replica.Client().Do(t.Context(), "cluster", "failover", "takeover").Err())
		} else {
			sentinel := r.Sentinels()[0].Client()
			require.NoError(t, sentinel.Do(t.Context(), "sentinel", "failover", redistest.MasterName).Err())
		}
		require.NoError(t, r.Failover(oldPrimary))
		<-stallElapsed
		oldPrimary.Resume()

		if err := <-result; err != nil {
			require.ErrorIs(t, err, apierror.RedisUnavailable)
		} else {
			require.Equal(t, "1", replica.Client().Get(t.Context(), key).Val())
		}
		require.NoError(t, <-idempotentResult)
		require.Equal(t, "1", replica.Client().Get(t.Context(), idempotentKey).Val())
	})
}

// openPooledConnections leaves count idle connections in the pool of n.
func openPooledConnections(t *testing.T, n *node, count int) {
	var conns []*redis.Conn
	for range count {
		conns = append(conns, n.client.Conn())
		require.NoError(t, conns[len(conns)-1].Ping(t.Context()).Err())
	}
	for _, conn := range conns {
		require.NoError(t, conn.Close())
	}
}

// The Sentinel is paused, so the broker does not learn of a promotion. Even when no replica was seen to disconnect,
// one may have connected and been promoted between two health checks.
func TestCallWithholdsSuccessAfterStallUntilPromotionCouldBeSeen(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		stall   time.Duration
		promote bool
	}{
		"long stall":                 {stall: stallThreshold + 500*time.Millisecond},
		"long stall with promotion":  {stall: replicaLossGracePeriod + 200*time.Millisecond, promote: true},
		"short stall with promotion": {stall: 2 * slowWriteThreshold, promote: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := redistest.Start(t, redistest.Options{Topology: redistest.Sentinel, Replicas: 2})
			conn := connect(t, r.URL(), defaultOptions)
			primary := r.Nodes()[0]
			requireResult(t, conn, durableIncr, "before", 1)
			r.Sentinels()[0].Pause()
			primary.Pause()
			if c.promote {
				require.NoError(t, r.Nodes()[1].Client().Do(t.Context(), "replicaof", "no", "one").Err())
			}
			var calls sync.WaitGroup
			for _, function := range []*Function{incr, idempotentIncr, durableIncr} {
				calls.Go(func() {
					_, err := callWithTimeout(t, conn, function, "k", c.stall+sentinelPromotionDelay/2)
					assert.Error(t, err, "function flags %d", function.flags)
				})
			}
			time.AfterFunc(c.stall, primary.Resume)
			calls.Wait()
			wait.Until(t, "writes succeed again", func() bool { return tryCall(t, conn, durableIncr, "after") == nil })
		})
	}
}

func TestCallSendsOneCommandToHealthyPrimary(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Topology: redistest.Sentinel})
	conn := connect(t, r.URL(), defaultOptions)
	const callCount = 500
	require.NoError(t, r.Nodes()[0].Client().ConfigResetStat(t.Context()).Err())
	for i := range callCount {
		requireResult(t, conn, incr, "k", i+1)
	}
	var infoCount int
	infoStats := cmp.Or(getNodeInfo(t, r.Nodes()[0], "commandstats")["cmdstat_info"], "calls=0")
	_, err := fmt.Sscanf(infoStats, "calls=%d", &infoCount)
	require.NoError(t, err)
	require.Less(t, infoCount, callCount/5, "only health checks send INFO")
}

func TestConnFollowsFailoverBehindOneAddress(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Replicas: 1})
	oldPrimary, newPrimary := r.Nodes()[0], r.Nodes()[1]
	proxy := redistest.StartProxy(t, oldPrimary)
	var logs logBuffer
	conn := connect(t, proxy.URL(), Options{MinReplicas: MinReplicasAuto, Logger: logs.newLogger()})
	subscription, events := listen(t, conn, "c")
	require.NoError(t, subscription.WaitUntilReady(t.Context()))
	requireResult(t, conn, durableIncr, "k", 1)

	require.NoError(t, oldPrimary.Client().Do(t.Context(), "failover").Err())
	wait.UntilEqual(t, false, conn.IsReady, "the address still reaches the old primary")
	proxy.SetTarget(newPrimary)
	wait.UntilEqual(t, true, conn.IsReady)
	wait.Until(t, "the failover is logged", func() bool { return strings.Contains(logs.String(), "new primary") })
	require.Contains(t, logs.String(), "became a replica")
	requireEvent(t, events, gapEvent)
	wait.UntilEqual(t, 1, func() int64 { return newPrimary.Client().PubSubShardNumSub(t.Context(), "c").Val()["c"] })
	require.NoError(t, newPrimary.WaitForReplicas(1))
	requireResult(t, conn, durableIncr, "k", 2)

	oldPrimary.Pause()
	_, err := callWithTimeout(t, conn, durableIncr, "k", time.Second)
	require.ErrorIs(t, err, context.DeadlineExceeded, "a write waits for the replica of the new primary")
}
