//go:build long

package topology

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

// loadedBrokers is two brokers under a mixed load.
type loadedBrokers struct {
	*load.Load
	t       *testing.T
	ctx     context.Context
	brokers []*brokertest.Broker
}

func startLoad(t *testing.T, r *redistest.Redis) *loadedBrokers {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	b := &loadedBrokers{t: t, ctx: ctx}
	b.brokers = []*brokertest.Broker{brokertest.Start(t, r.URL()), brokertest.Start(t, r.URL())}
	var err error
	b.Load, err = load.Start(ctx, load.Config{
		Addrs: []string{b.brokers[0].Addr, b.brokers[1].Addr},
		Mixed: true, Rate: 500, BatchSize: 10, AckTimeout: 15 * time.Second,
	})
	require.NoError(t, err)
	t.Cleanup(b.Stop)
	require.NoError(t, b.WaitForMessages(ctx, 500))
	return b
}

func (b *loadedBrokers) finishLoad() *historycheck.Report {
	require.NoError(b.t, b.WaitForMessages(b.ctx, 500))
	report, err := b.Finish(b.ctx)
	require.NoError(b.t, err)
	b.t.Log(report, b.GetErrorCounts())
	require.NoError(b.t, report.Err())
	return report
}

func TestFailoverUnderLoadLosesNothingAndResumesWithinFiveSeconds(t *testing.T) {
	for name, injectFault := range map[string]func(*redistest.Node){
		"killed": (*redistest.Node).Kill, "hung": (*redistest.Node).Pause, "manual": func(*redistest.Node) {},
	} {
		t.Run(name, func(t *testing.T) {
			runOnTopologies(t, failoverTopologies, func(t *testing.T, topology redistest.Topology) {
				r := redistest.Start(t, redistest.Options{Topology: topology, Replicas: 2})
				b := startLoad(t, r)
				probeRequest := &leatv1.SubscribeRequest{Topic: "probe", Group: "g", AutoAck: true}
				probe := subscribe(t, b.brokers[0], probeRequest)

				// The first primary is also the topology seed of the brokers.
				primary := r.Primaries()[0]
				endFault := b.BeginFault(historycheck.Failover)
				injectFault(primary)
				require.NoError(t, r.Failover(primary))
				promotedAt := time.Now()
				// 30 keys cover every partition.
				request := &leatv1.PublishRequest{Topic: "probe", IdempotencyKey: "probe"}
				pendingKeys := map[string]bool{}
				for i := range 30 {
					request.Messages = append(request.Messages, &leatv1.Message{Key: strconv.Itoa(i)})
					pendingKeys[strconv.Itoa(i)] = true
				}
				retryUntilConfirmed(t, b.brokers[1], request)
				for len(pendingKeys) > 0 {
					delete(pendingKeys, probe.receiveDelivery().GetKey())
				}
				recoveryTime := time.Since(promotedAt)
				t.Logf("traffic resumed %v after the promotion", recoveryTime.Round(time.Millisecond))
				assert.LessOrEqual(t, recoveryTime, 5*time.Second)
				primary.Resume()
				endFault()
				b.finishLoad()
			})
		})
	}
}

func TestReshardingUnderLoadCausesNoLossDuplicateOrError(t *testing.T) {
	r := redistest.Start(t, redistest.Options{Topology: redistest.Cluster})
	b := startLoad(t, r)
	for range 3 {
		keys, err := r.Keys("*")
		require.NoError(t, err)
		keyBySlot := map[int]string{}
		for _, key := range keys {
			keyBySlot[redisconn.Slot(key)] = key
		}
		for slot, key := range keyBySlot {
			finishMigration, err := r.BeginMove(slot, getNextNode(r.PrimaryOf(key), r.Nodes()))
			require.NoError(t, err)
			time.Sleep(500 * time.Millisecond) // the injected fault: a migration as slow as that of large keys
			require.NoError(t, finishMigration())
			require.NoError(t, b.WaitForMessages(b.ctx, 100))
		}
	}
	report := b.finishLoad()
	assert.Zero(t, report.Rejected)
	assert.Zero(t, report.Unknown)
	assert.Zero(t, report.Duplicates)
	assert.Empty(t, b.GetErrorCounts())
}
