//go:build unix && long

package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

// A Sentinel primary that resumes after its replica's promotion executes the Acks and Nacks in its
// socket buffers, and then discards them when it resynchronizes. If the broker reported them as
// successful, their leases would block their keys on the new primary until ack_timeout.
func TestFailoverFromPausedPrimaryBlocksNoKey(t *testing.T) {
	t.Parallel()
	for _, replicaCount := range []int{1, 2} {
		t.Run(fmt.Sprint("replicas=", replicaCount), func(t *testing.T) {
			t.Parallel()
			d := startReplicatedDeployment(t, redistest.Sentinel, replicaCount)
			// No lease expires during the test, so the topic drains only if no key stays blocked.
			// ProcessingTime ensures that workers have deliveries to settle when the primary pauses.
			workload := startLoad(t, load.Config{
				Addrs: d.listBrokerAddrs(), Mixed: true, AllKeyed: true, Rate: 200, BatchSize: 10,
				WorkerCount: 4, ProcessingTime: 100 * time.Millisecond, AckTimeout: time.Hour,
			})
			waitForMessages(t, workload, 500)

			endFault := workload.BeginFault(historycheck.Failover)
			primary := d.redis.Primaries()[0]
			primary.Pause()
			require.NoError(t, d.redis.Failover(primary))
			primary.Resume()
			d.waitForReplicas()
			waitForMessages(t, workload, 500)
			endFault()

			require.NoError(t, finishLoad(t, workload).Err())
		})
	}
}
