//go:build unix && long

package faults

import (
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

// fault is one kind of injected failure. inject returns when the failure has ended.
type fault struct {
	name   string
	kind   historycheck.FaultKind
	inject func(*faultRun)
}

var commonFaults = []fault{
	{"kill -9 a subscriber", historycheck.Disruption, func(r *faultRun) {
		r.subscriber.kill()
		r.replaceSubscriber()
	}},
	{"pause a subscriber", historycheck.Disruption, func(r *faultRun) {
		r.subscriber.sendSignal(syscall.SIGSTOP)
		time.Sleep(3 * r.pickDuration()) // sometimes longer than ack_timeout
		r.subscriber.sendSignal(syscall.SIGCONT)
	}},
	{"kill -9 a broker", historycheck.Disruption, func(r *faultRun) {
		broker := r.pickOne(r.brokers)
		broker.Kill()
		time.Sleep(r.pickDuration())
		broker.Restart()
	}},
	{"pause a broker", historycheck.Disruption, func(r *faultRun) {
		broker := r.pickOne(r.brokers)
		duration := r.pickDuration()
		if r.random.IntN(4) == 0 {
			duration += 20 * time.Second // long enough for the broker to be declared dead
		}
		broker.Pause()
		time.Sleep(duration)
		broker.Resume()
	}},
	{"rolling restart of the brokers", historycheck.Disruption, func(r *faultRun) {
		for _, broker := range r.brokers {
			broker.Terminate()
			broker.Restart()
		}
	}},
	{"drop the connections to a broker", historycheck.Disruption, func(r *faultRun) {
		r.pickOne(r.brokerProxies).dropConnections(r.pickDuration())
	}},
	{"add latency to a broker", historycheck.Disruption, func(r *faultRun) {
		r.pickOne(r.brokerProxies).addLatency(r.pickDuration())
	}},
	{"drop the responses of a broker", historycheck.Disruption, func(r *faultRun) {
		r.pickOne(r.brokerProxies).dropResponses(r.pickDuration())
	}},
	{"CLIENT KILL on a primary", historycheck.Disruption, func(r *faultRun) {
		primary := r.pickOne(r.listPrimaryClients())
		for range 10 {
			for _, clientType := range []string{"normal", "pubsub"} {
				// The command can fail, because it also closes this client's pooled connections.
				_ = primary.ClientKillByFilter(r.t.Context(), "TYPE", clientType).Err()
			}
			time.Sleep(r.pickDuration() / 20)
		}
	}},
	{"FUNCTION FLUSH on every primary", historycheck.Disruption, func(r *faultRun) {
		for _, primary := range r.listPrimaryClients() {
			require.NoError(r.t, primary.FunctionFlush(r.t.Context()).Err())
		}
	}},
	{"set maxmemory just above used_memory", historycheck.Disruption, func(r *faultRun) { r.limitMemory(1.2) }},
	{"set maxmemory below used_memory", historycheck.Disruption, func(r *faultRun) { r.limitMemory(0.5) }},
}

// limitMemory temporarily sets a primary's maxmemory to factor times its used_memory.
func (r *faultRun) limitMemory(factor float64) {
	ctx := r.t.Context()
	primary := r.pickOne(r.listPrimaryClients())
	info := primary.InfoMap(ctx, "memory")
	usedBytes, err := strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
	require.NoError(r.t, err)
	require.NoError(r.t, primary.ConfigSet(ctx, "maxmemory", strconv.Itoa(int(usedBytes*factor))).Err())
	time.Sleep(time.Second + r.pickDuration())
	require.NoError(r.t, primary.ConfigSet(ctx, "maxmemory", info.Item("Memory", "maxmemory")).Err())
}

var managedFaults = []fault{
	{"kill -9 Redis", historycheck.Disruption, func(r *faultRun) { killManagedRedis(r.t, r.brokers[0]) }},
	{"pause Redis", historycheck.Disruption, func(r *faultRun) {
		pid := requireManagedRedisPID(r.t, r.brokers[0])
		require.NoError(r.t, syscall.Kill(pid, syscall.SIGSTOP))
		time.Sleep(2 * r.pickDuration())
		require.NoError(r.t, syscall.Kill(pid, syscall.SIGCONT))
	}},
}

var singleFaults = []fault{
	{"kill -9 Redis", historycheck.Disruption, (*faultRun).restartPrimary},
	{"pause Redis", historycheck.Disruption, (*faultRun).pausePrimary},
	{"drop the connections to Redis", historycheck.Disruption, func(r *faultRun) {
		r.pickOne(r.redisProxies).dropConnections(r.pickDuration())
	}},
	{"add latency to Redis", historycheck.Disruption, func(r *faultRun) {
		r.pickOne(r.redisProxies).addLatency(r.pickDuration())
	}},
	{"drop the responses of Redis", historycheck.Disruption, func(r *faultRun) {
		r.pickOne(r.redisProxies).dropResponses(r.pickDuration())
	}},
}

var replicatedFaults = []fault{
	{"kill -9 a primary and restart it immediately", historycheck.Failover, (*faultRun).restartPrimary},
	{"pause a primary", historycheck.Failover, (*faultRun).pausePrimary},
	{"kill -9 a primary until a replica is promoted", historycheck.Failover, func(r *faultRun) {
		primary := r.pickOne(r.redis.Primaries())
		primary.Kill()
		require.NoError(r.t, r.redis.Failover(primary))
		require.NoError(r.t, primary.Restart())
	}},
	{"pause a primary until a replica is promoted", historycheck.Failover, func(r *faultRun) {
		primary := r.pickOne(r.redis.Primaries())
		primary.Pause()
		require.NoError(r.t, r.redis.Failover(primary))
		primary.Resume()
	}},
	{"manual failover", historycheck.Failover, func(r *faultRun) {
		require.NoError(r.t, r.redis.Failover(r.pickOne(r.redis.Primaries())))
	}},
}

func (r *faultRun) restartPrimary() {
	require.NoError(r.t, r.pickOne(r.redis.Primaries()).Restart())
}

func (r *faultRun) pausePrimary() {
	primary := r.pickOne(r.redis.Primaries())
	primary.Pause()
	time.Sleep(2 * r.pickDuration())
	primary.Resume()
}

var clusterFaults = []fault{
	{"migrate a slot that is in use", historycheck.Disruption, func(r *faultRun) {
		keys, err := r.listKeys()
		require.NoError(r.t, err)
		slices.Sort(keys)
		key := r.pickOne(keys)
		slot, err := r.redis.Client().ClusterKeySlot(r.t.Context(), key).Result()
		require.NoError(r.t, err)
		owner := r.redis.PrimaryOf(key)
		others := slices.DeleteFunc(r.redis.Primaries(), func(node *redistest.Node) bool { return node == owner })
		require.NoError(r.t, r.redis.MoveSlot(int(slot), r.pickOne(others)))
	}},
}
