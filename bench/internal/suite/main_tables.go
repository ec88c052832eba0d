package suite

import (
	"time"

	"github.com/leatmq/leat/bench/internal/driver"
	"github.com/leatmq/leat/bench/internal/load"
	"github.com/leatmq/leat/bench/internal/scenario"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const million = 1_000_000

var (
	singleMessageSpec = load.Spec{MessageCount: 150_000, PublisherCount: 256}
	// lowRateSpec leaves the broker idle between any two messages.
	lowRateSpec = load.Spec{MessageCount: 400, PublishRate: 200, PublisherCount: 4, TimeLimit: 3 * time.Second}
)

// newBatchSpec returns spec with messageCount messages, sent by 8 publishers in batches of 100.
func newBatchSpec(messageCount int, spec load.Spec) load.Spec {
	spec.MessageCount = messageCount
	spec.PublisherCount = 8
	spec.BatchSize = 100
	return spec
}

// newFixedRateSpec returns spec with 1,000 single messages per second. It has enough publishers that a
// slow call does not delay the next one.
func newFixedRateSpec(seconds int, spec load.Spec) load.Spec {
	spec.PublishRate = 1000
	spec.MessageCount = seconds * spec.PublishRate
	spec.PublisherCount = 32
	spec.TimeLimit = time.Duration(seconds+1) * time.Second
	return spec
}

func listMainTables() []Table {
	return []Table{
		{Name: "topics", Workloads: listTopicWorkloads()},
		{Name: "scale", Workloads: listScaleWorkloads()},
		{Name: "order", Workloads: listOrderAndDelayWorkloads()},
		{Name: "clients", Workloads: listClientWorkloads()},
		{Name: "sidecar", Workloads: listSidecarWorkloads()},
		{Name: "plain", Workloads: listPlainRedisWorkloads()},
	}
}

func listTopicWorkloads() []Workload {
	return []Workload{{
		Name:     "batch",
		Scenario: scenario.MeasureEndToEnd,
		Spec:     newBatchSpec(500_000, load.Spec{}),
		Candidates: []Candidate{
			leatStub, jetStreamDefault, jetStreamAsync, jetStreamFast, redisPipeline.withSpec(setSubscriberCount(2)),
		},
		Rows: []Row{newRow("batches of 100, 8 publishers", scenario.Throughput,
			minRatio(2, JetStream), minRatio(3, JetStream), minRatio(1.4, goRedis))},
	}, {
		Name:     "durable",
		Scenario: scenario.MeasureEndToEnd,
		Spec:     newBatchSpec(500_000, load.Spec{Durable: true, TimeLimit: time.Second}),
		Candidates: []Candidate{
			leatStub,
			newJetStreamCandidate("sync always", driver.JetStreamConfig{NewPublisher: driver.NewConfirmedPublisher}),
			newJetStreamCandidate("sync always, atomic batches",
				driver.JetStreamConfig{NewPublisher: driver.NewAtomicPublisher}),
			newJetStreamCandidate("sync always, fast ingest",
				driver.JetStreamConfig{NewPublisher: driver.NewFastPublisher}),
		},
		Rows: []Row{
			newRow("the same, syncing every write (leat's default)", scenario.Throughput, minRatio(2, JetStream)),
			newRow("the disk's fsync time", scenario.FsyncTime),
		},
	}, {
		Name:       "single",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       singleMessageSpec,
		Candidates: []Candidate{leatStub, jetStreamDefault, jetStreamAsync, redisAutoPipeline},
		Rows:       []Row{newRow("single messages, 256 publishers", scenario.Throughput, minRatio(0.7, JetStream))},
	}, {
		Name:       "serial",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       load.Spec{MessageCount: 20_000},
		Candidates: []Candidate{leatStub, jetStreamDefault, jetStreamAsync, redisPipeline},
		Rows:       []Row{newRow("single messages, one publisher, one subscriber", scenario.Throughput)},
	}, {
		Name:       "lockstep",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       load.Spec{MessageCount: 20_000, Lockstep: true},
		Candidates: []Candidate{leatStub, jetStreamDefault, jetStreamAsync, redisPipeline},
		Rows: []Row{
			newRow("single messages, each published after the previous delivery", scenario.Throughput),
			newRow("the same: latency, p50", scenario.LatencyP50),
		},
	}, {
		Name:       "latency",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       newFixedRateSpec(3, load.Spec{}),
		Candidates: []Candidate{leatStub, jetStreamDefault, jetStreamAsync, redisPipeline},
		Rows: []Row{
			newRow("latency at 1,000/s, p99", scenario.LatencyP99, maxRatio(2, JetStream), maxRatio(1.5, JetStream)),
			newRow("the same, p50", scenario.LatencyP50),
		},
	}, {
		Name:       "redis-memory",
		Scenario:   scenario.MeasureBacklog,
		Spec:       newBatchSpec(200_000, load.Spec{}),
		Candidates: []Candidate{leatStub, redisPipeline},
		Rows:       []Row{newRow("Redis memory per queued message", scenario.StoredBytes, maxRatio(0.25, goRedis))},
	}, {
		Name:      "broker-memory",
		Scenario:  scenario.MeasureBacklog,
		Spec:      newBatchSpec(10*million, load.Spec{TimeLimit: 2 * time.Minute}),
		SingleRun: true,
		Candidates: []Candidate{
			leatStub, leatStub.withPeer("1 million").withSpec(func(spec *load.Spec) { spec.MessageCount /= 10 }),
		},
		Rows: []Row{newRow("peak broker memory, 10 million queued and then drained", scenario.PeakMemory,
			maxValue(150), maxRatio(1.25, "1 million"))},
	}}
}

func listScaleWorkloads() []Workload {
	return []Workload{{
		Name:     "fanout",
		Scenario: scenario.MeasureEndToEnd,
		Spec: load.Spec{
			MessageCount: 3000, BatchSize: 100, GroupCount: 1000, ConnectionCount: 1000, MaxBacklog: 500,
		},
		Candidates: []Candidate{
			leatChannel,
			{Peer: "direct Redis", Open: driver.OpenRedisChannel},
			{Peer: "core NATS", Open: driver.OpenNATSChannel},
		},
		Rows: []Row{
			newRow("one channel, 1,000 subscribers: deliveries", scenario.Throughput, minRatio(2, "direct Redis")),
		},
	}, {
		Name:       "replay",
		Scenario:   scenario.MeasureBacklog,
		Spec:       newBatchSpec(5*million, load.Spec{Follow: true, TimeLimit: 30 * time.Second}),
		SingleRun:  true,
		Candidates: []Candidate{leatStub, {Peer: JetStream, Setting: "ordered consumer", Open: jetStreamFast.Open}},
		Rows:       []Row{newRow("replay of 5 million messages", scenario.DrainRate, minRatio(3, JetStream))},
	}, {
		Name:     "idle",
		Scenario: scenario.MeasureIdleStreams,
		Spec: load.Spec{
			MessageCount: 2000, PublisherCount: 8, TopicCount: 2000, SubscriberCount: 5, ConnectionCount: 100,
			TimeLimit: 10 * time.Second,
		},
		SingleRun:  true,
		Candidates: []Candidate{leatStub},
		Rows: []Row{
			newRow("10,000 idle streams over 2,000 topics: Redis connections", scenario.ConnectionCount, maxValue(50)),
			newRow("the same: CPU of broker and Redis, of one core", scenario.IdleCPU, maxValue(5)),
			newRow("the same: broker memory per stream", scenario.StreamMemory, maxValue(64)),
		},
	}, {
		Name:       "cluster",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       newBatchSpec(500_000, load.Spec{TimeLimit: 15 * time.Second, PrimaryCount: 3}),
		Candidates: []Candidate{leatStub},
		Rows: []Row{
			newRow("3 primaries: largest deviation from the mean CPU time", scenario.Imbalance, maxValue(15)),
			newRow("the same: batches of 100", scenario.Throughput),
		},
	}}
}

func listOrderAndDelayWorkloads() []Workload {
	adjustForAsynq := func(spec *load.Spec) {
		spec.PublisherCount = 64
		spec.BatchSize = 1
		spec.AllowEarlyDelivery = true
		spec.TimeLimit /= 5 // asynq would need minutes for a million messages
	}
	return []Workload{{
		Name:       "keys",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       newBatchSpec(300_000, load.Spec{KeyCount: 10_000}),
		Candidates: []Candidate{leatStub, jetStreamDefault.withSpec(func(spec *load.Spec) { spec.KeyCount = 0 })},
		Rows: []Row{newRow("batches over 10,000 ordering keys (JetStream: unordered)", scenario.Throughput,
			minRatio(1, JetStream), minRatio(2, JetStream))},
	}, {
		Name:       "dedup",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       newBatchSpec(300_000, load.Spec{Deduplicate: true}),
		Candidates: []Candidate{leatStub, jetStreamAsync, jetStreamFast},
		Rows:       []Row{newRow("an idempotency key on every message", scenario.Throughput, minRatio(1.5, JetStream))},
	}, {
		Name:     "delayed",
		Scenario: scenario.MeasureBacklog,
		Spec: newBatchSpec(million,
			load.Spec{Scheduled: true, ScheduleSpread: 2 * time.Second, TimeLimit: 30 * time.Second}),
		SingleRun:  true,
		Candidates: []Candidate{leatStub, {Peer: asynq, Open: driver.OpenAsynq, AdjustSpec: adjustForAsynq}},
		Rows: []Row{
			newRow("1 million distinct delivery times, scheduled and drained", scenario.Throughput, minRatio(5, asynq)),
			newRow("the same: Redis memory per message", scenario.StoredBytes, maxRatio(1, asynq)),
		},
	}, {
		Name:       "lateness",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       newFixedRateSpec(4, load.Spec{Delay: time.Second, PrescheduledCount: million}),
		SingleRun:  true,
		Candidates: []Candidate{leatStub},
		Rows: []Row{
			newRow("lateness of delayed messages at 1,000/s, 1 million scheduled, p99", scenario.LatencyP99,
				maxValue(20)),
		},
	}, {
		Name:       "instant",
		Scenario:   scenario.MeasureBacklog,
		Spec:       newBatchSpec(million, load.Spec{Scheduled: true, TimeLimit: 25 * time.Second}),
		SingleRun:  true,
		Candidates: []Candidate{leatStub},
		Rows: []Row{
			newRow("longest Lua call, 1 million with the same delivery time", scenario.LongestLuaCall, maxValue(10)),
		},
	}, {
		Name:     "failures",
		Scenario: scenario.MeasureEndToEnd,
		Spec:     newBatchSpec(500_000, load.Spec{FailureInterval: 10}),
		Candidates: []Candidate{
			leatStub, leatStub.withPeer("no failures").withSpec(func(spec *load.Spec) { spec.FailureInterval = 0 }),
		},
		Rows: []Row{newRow("10% of messages fail once", scenario.Throughput, minRatio(0.5, "no failures"))},
	}}
}

func listClientWorkloads() []Workload {
	commands := driver.Programs{Producer: []string{"leat", "publish"}, Worker: []string{"leat", "subscribe"}}
	newExampleWorkload := func(name, language string, open driver.OpenFunc) Workload {
		return Workload{
			Name:       name,
			Scenario:   scenario.MeasureBacklog,
			Spec:       load.Spec{MessageCount: 200_000, BatchSize: 1000},
			SingleRun:  true,
			Candidates: []Candidate{{Peer: Leat, Open: open}},
			Rows: []Row{
				newRow(language+" example, batched: producer", scenario.PublishRate),
				newRow("the same: worker", scenario.DrainRate),
			},
		}
	}
	useBatches := func(spec *load.Spec) { *spec = newBatchSpec(spec.MessageCount, *spec) }
	return []Workload{{
		Name:       "client-async",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       load.Spec{MessageCount: 500_000},
		Candidates: []Candidate{leatAsyncClient, jetStreamFast, jetStreamAsync.withSpec(useBatches)},
		Rows: []Row{
			newRow("Go client, asynchronous single publishes to a handler", scenario.Throughput,
				minRatio(2, JetStream)),
		},
	}, {
		Name:       "client-single",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       singleMessageSpec,
		Candidates: []Candidate{leatSyncClient, jetStreamDefault, jetStreamAsync},
		Rows: []Row{
			newRow("Go client, 256 goroutines, one message at a time", scenario.Throughput, minRatio(1.5, JetStream)),
		},
	}, {
		Name:       "command",
		Scenario:   scenario.MeasureBacklog,
		Spec:       load.Spec{MessageCount: million, BatchSize: 1000, TimeLimit: 5 * time.Second},
		Candidates: []Candidate{{Peer: Leat, Open: commands.Open}, leatAsyncClient.withPeer("Go client")},
		Rows: []Row{
			newRow("`leat publish` of a million-line file", scenario.PublishRate, minRatio(0.7, "Go client")),
			newRow("`leat subscribe` into a pipe", scenario.DrainRate, minRatio(0.7, "Go client")),
		},
	},
		newExampleWorkload("python", "Python", driver.NewExampleOpener("", "python", ".py")),
		newExampleWorkload("node", "Node", driver.NewExampleOpener("node", "node", ".js")),
	}
}

func listSidecarWorkloads() []Workload {
	return []Workload{{
		Name:       "metrics",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       newBatchSpec(million, load.Spec{}),
		Candidates: []Candidate{leatStub, {Peer: "metrics off", Open: leatStub.Open.WithServeFlags("--metrics=off")}},
		Rows:       []Row{newRow("batches of 100, with metrics", scenario.Throughput, minRatio(0.95, "metrics off"))},
	}, {
		Name:       "interceptors",
		Scenario:   scenario.MeasureOverhead,
		Spec:       newBatchSpec(3*million, load.Spec{Profiled: true, TimeLimit: 40 * time.Second}),
		SingleRun:  true,
		Candidates: []Candidate{leatStub},
		Rows: []Row{
			newRow("the same: interceptors and metrics in the broker's CPU profile", scenario.Overhead, maxValue(5)),
		},
	}, {
		Name:       "sidecar",
		Scenario:   scenario.MeasureStartup,
		Spec:       load.Spec{TimeLimit: time.Second},
		Candidates: []Candidate{leatChannel},
		Rows: []Row{
			newRow("an idle broker: resident memory", scenario.IdleMemory, maxValue(30)),
			newRow("the same, without file-backed pages", scenario.AnonymousMemory),
			newRow("the same: startup time", scenario.StartupTime, maxValue(200)),
		},
	}}
}

func listPlainRedisWorkloads() []Workload {
	const reliableQueue = "BLMOVE and LREM"
	leatSourceList := Candidate{Peer: Leat, Open: driver.OpenLeatSourceList}
	redisList := Candidate{Peer: reliableQueue, Setting: "16 workers", Open: driver.OpenRedisList}
	plainLayout := &leatv1.TopicConfig{Layout: new(leatv1.Layout_LAYOUT_PLAIN)}
	return []Workload{{
		Name:       "plain",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       newBatchSpec(300_000, load.Spec{}),
		Candidates: []Candidate{{Peer: Leat, Open: driver.NewLeatOpener(plainLayout)}, jetStreamDefault},
		Rows:       []Row{newRow("batches of 100, plain layout", scenario.Throughput, minRatio(1, JetStream))},
	}, {
		Name:      "list",
		Scenario:  scenario.MeasureBacklog,
		Spec:      newBatchSpec(million, load.Spec{}),
		SingleRun: true,
		Candidates: []Candidate{
			leatSourceList,
			redisList.withSpec(setSubscriberCount(16)),
		},
		Rows: []Row{newRow("draining a list of 1 million items", scenario.DrainRate, minRatio(5, reliableQueue))},
	}, {
		Name:       "list-latency",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       lowRateSpec,
		Candidates: []Candidate{leatSourceList},
		Rows:       []Row{newRow("an item pushed to an idle list, p99", scenario.LatencyP99, maxValue(5))},
	}, {
		Name:       "external-latency",
		Scenario:   scenario.MeasureEndToEnd,
		Spec:       lowRateSpec,
		Candidates: []Candidate{{Peer: Leat, Open: driver.OpenLeatExternalStream}},
		Rows:       []Row{newRow("an entry added to an idle external stream, p99", scenario.LatencyP99, maxValue(5))},
	}}
}
