//go:build unix && long

package faults

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

var (
	seed         = flag.Uint64("seed", 1, "seed of the faults and the messages")
	faultCount   = flag.Int("faults", 50, "number of faults in each topology")
	messageCount = flag.Int64("messages", 2_500_000, "minimum number of confirmed messages in each topology")
	maxDuration  = flag.Duration("max-duration", time.Hour, "accept fewer than -messages after this time")
	publishRate  = flag.Int("rate", 10_000, "messages published per second in each topology")
)

var topologies = []struct {
	name            string
	startDeployment func(*testing.T) *deployment
	// extraFaults are injected in addition to commonFaults.
	extraFaults []fault
}{
	{"managed", startManagedDeployment, managedFaults},
	{"single", startProxiedDeployment, singleFaults},
	{"sentinel", func(t *testing.T) *deployment {
		return startReplicatedDeployment(t, redistest.Sentinel, 2)
	}, replicatedFaults},
	{"cluster", func(t *testing.T) *deployment {
		return startReplicatedDeployment(t, redistest.Cluster, 2)
	}, slices.Concat(replicatedFaults, clusterFaults)},
}

// startProxiedDeployment starts a single Redis and two brokers, each connected through a proxy.
func startProxiedDeployment(t *testing.T) *deployment {
	d := startRedisDeployment(t, redistest.Single, 0)
	for range 2 {
		proxy := startFaultProxy(t, d.redis.Nodes()[0].Addr())
		d.redisProxies = append(d.redisProxies, proxy)
		d.addBroker("--redis", "redis://"+proxy.Listen)
	}
	return d
}

// startReplicatedDeployment starts Redis with replicaCount replicas of each primary, and two brokers.
func startReplicatedDeployment(t *testing.T, topology redistest.Topology, replicaCount int) *deployment {
	d := startRedisDeployment(t, topology, replicaCount)
	for range 2 {
		d.addBroker("--redis", d.redis.URL())
	}
	return d
}

// faultRun is a deployment under load.
type faultRun struct {
	*deployment
	workload   *load.Load
	random     *rand.Rand
	subscriber *subscriberProcess
}

func TestRandomFaultsViolateNoGuarantee(t *testing.T) {
	t.Parallel()
	for index, topology := range topologies {
		t.Run(topology.name, func(t *testing.T) {
			t.Parallel()
			r := &faultRun{deployment: topology.startDeployment(t), random: rand.New(rand.NewPCG(*seed, uint64(index)))}
			t.Log("seed", *seed)

			// The first phase has no fault, so every duplicate delivery is a violation.
			r.startWorkload("baseline", 2*time.Minute)
			waitForMessages(t, r.workload, max(*messageCount/100, 10_000))
			require.NoError(t, finishLoad(t, r.workload).Err())

			r.startWorkload("faults", 5*time.Second)
			r.replaceSubscriber()
			startedAt := time.Now()
			for i, next := range r.scheduleFaults(slices.Concat(commonFaults, topology.extraFaults)) {
				r.injectFault(next)
				fraction := float64(i+1) / float64(*faultCount)
				deadline := startedAt.Add(time.Duration(fraction * float64(*maxDuration)))
				r.waitForConfirmedTotal(int64(fraction*float64(*messageCount)), deadline)
			}
			endFault := r.workload.BeginFault(historycheck.Disruption)
			r.subscriber.kill()
			endFault()
			require.NoError(t, finishLoad(t, r.workload).Err())
		})
	}
}

func (r *faultRun) startWorkload(topic string, ackTimeout time.Duration) {
	r.workload = startLoad(r.t, load.Config{
		Addrs: r.listBrokerAddrs(), Topic: topic, Mixed: true, Rate: *publishRate, BatchSize: 100, PublisherCount: 16,
		AckTimeout: ackTimeout, Seed: *seed, ListRedisKeys: r.listTopicKeys,
	})
}

// scheduleFaults concatenates random permutations of faults, so that each occurs once before any recurs.
func (r *faultRun) scheduleFaults(faults []fault) (schedule []fault) {
	for len(schedule) < *faultCount {
		r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		schedule = append(schedule, faults...)
	}
	return schedule[:*faultCount]
}

// injectFault injects f, and waits until replication and message delivery have recovered.
func (r *faultRun) injectFault(f fault) {
	confirmedCount, _ := r.workload.History.GetProgress()
	r.t.Logf("%s, after %d messages: %s", time.Now().Format("15:04:05.000"), confirmedCount, f.name)
	endFault := r.workload.BeginFault(f.kind)
	f.inject(r)
	r.waitForReplicas()
	waitForMessages(r.t, r.workload, 1000)
	endFault()
}

// waitForConfirmedTotal waits until total messages have been confirmed, or until deadline.
func (r *faultRun) waitForConfirmedTotal(total int64, deadline time.Time) {
	for {
		confirmedCount, _ := r.workload.History.GetProgress()
		if confirmedCount >= total || time.Now().After(deadline) {
			return
		}
		waitForMessages(r.t, r.workload, min(total-confirmedCount, 1000))
	}
}

func (r *faultRun) replaceSubscriber() {
	worker := r.workload.NewWorker(r.random.IntN(2), 100)
	worker.ProcessingTime = 10 * time.Millisecond
	r.subscriber = startSubscriber(r.t, r.workload, worker)
}

// pickDuration returns a random fault duration from 0.3 to 2.5 s.
func (r *faultRun) pickDuration() time.Duration {
	return time.Duration(300+r.random.IntN(2200)) * time.Millisecond
}

func (r *faultRun) pickOne[T any](candidates []T) T {
	return candidates[r.random.IntN(len(candidates))]
}
