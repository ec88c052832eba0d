//go:build unix && long

package faults

import (
	"context"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// replicaDowntime is longer than any grace period after which a broker might stop waiting for a
// replica, and than the time that Sentinel or the Cluster needs to mark the replica as failed.
const replicaDowntime = 10 * time.Second

func TestFailoverToRestartedReplicaLosesNoConfirmedMessage(t *testing.T) {
	t.Parallel()
	for _, topology := range []redistest.Topology{redistest.Sentinel, redistest.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			require.NoError(t, runStaleReplicaFailover(t, topology, restartReplicaFirst).Err())
		})
	}
}

func TestFailoverToDisconnectedReplicaLosesNoMessageWithMinReplicas(t *testing.T) {
	t.Parallel()
	report := runStaleReplicaFailover(t, redistest.Sentinel, disconnectReplica, "--min-replicas", "1")
	require.NoError(t, report.Err())
}

// These are the negative controls: they show that the injected faults and the checker expose a loss.
func TestFailoverToStaleReplicaLosesMessagesWithoutReplicaConfirmation(t *testing.T) {
	t.Parallel()
	t.Run("relaxed durability", func(t *testing.T) {
		t.Parallel()
		report := runStaleReplicaFailover(t, redistest.Sentinel, disconnectReplica, "--durability", "relaxed")
		require.Positive(t, report.Violations[historycheck.Lost].Count)
	})
	t.Run("min-replicas 0", func(t *testing.T) {
		t.Parallel()
		report := runStaleReplicaFailover(t, redistest.Sentinel, restartReplicaFirst, "--min-replicas", "0")
		require.Positive(t, report.Violations[historycheck.Lost].Count)
	})
}

// staleReplicaFault leaves primary killed, and replica running without the primary's latest writes.
type staleReplicaFault func(t *testing.T, workload *load.Load, primary, replica *redistest.Node)

// restartReplicaFirst kills the replica, kills the primary after replicaDowntime, and restarts the replica.
func restartReplicaFirst(t *testing.T, _ *load.Load, primary, replica *redistest.Node) {
	// This persists the replica's role, which would otherwise be lost in the restart.
	require.NoError(t, replica.Client().ConfigRewrite(t.Context()).Err())
	replica.Kill()
	time.Sleep(replicaDowntime)
	primary.Kill()
	require.NoError(t, replica.Restart())
}

// disconnectReplica pauses the replica until the primary has been killed.
func disconnectReplica(t *testing.T, workload *load.Load, primary, replica *redistest.Node) {
	replica.Pause()
	// The replica would otherwise read the writes from its socket buffer when it resumes.
	require.NoError(t, primary.Client().ClientKillByFilter(t.Context(), "TYPE", "replica").Err())
	initialCount := getConfirmedCount(workload)
	wait.Until(t, "publishes are confirmed or fail", func() bool {
		return getConfirmedCount(workload) >= initialCount+500 || len(workload.GetErrorCounts()) > 0
	})
	primary.Kill()
	replica.Resume()
}

// runStaleReplicaFailover publishes while injectFault runs on a primary with one replica, and waits for
// that replica's promotion. The worker starts only afterwards, so a lost message is never acknowledged.
func runStaleReplicaFailover(
	t *testing.T, topology redistest.Topology, injectFault staleReplicaFault, brokerArgs ...string,
) *historycheck.Report {
	t.Helper()
	d := startRedisDeployment(t, topology, 1)
	d.addBroker(append(brokerArgs, "--redis", d.redis.URL())...)
	workload := startLoad(t, load.Config{
		Addrs: d.listBrokerAddrs(), Groups: []string{"workers"}, WorkerCount: -1,
		Rate: 500, BatchSize: 25, MaxBacklog: math.MaxInt64,
	})
	wait.Until(t, "messages are confirmed", func() bool { return getConfirmedCount(workload) >= 500 })

	endFault := workload.BeginFault(historycheck.Failover)
	primary := d.redis.Primaries()[0]
	replicas := d.redis.ReplicasOf(primary)
	require.Len(t, replicas, 1)
	injectFault(t, workload, primary, replicas[0])
	require.NoError(t, d.redis.Failover(primary))
	require.NoError(t, primary.Restart())
	d.waitForReplicas()
	endFault()

	var worker sync.WaitGroup
	defer worker.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	worker.Go(func() { assert.NoError(t, workload.NewWorker(0, 0).Run(ctx, workload.History.Observe)) })
	waitForMessages(t, workload, 500)
	return finishLoad(t, workload)
}

func getConfirmedCount(workload *load.Load) int64 {
	confirmedCount, _ := workload.History.GetProgress()
	return confirmedCount
}
