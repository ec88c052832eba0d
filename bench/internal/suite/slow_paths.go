package suite

import (
	"time"

	"github.com/leatmq/leat/bench/internal/load"
	"github.com/leatmq/leat/bench/internal/scenario"
)

// LargeSuffix ends the name of the variant of a workload that has ten times its messages.
const LargeSuffix = "-x10"

func listSlowPathTables() []Table {
	newWorkload := func(name, title string, peer Candidate, spec load.Spec) Workload {
		return Workload{
			Name:       name,
			Scenario:   scenario.MeasureEndToEnd,
			Spec:       spec,
			Candidates: []Candidate{leatStub, peer},
			Rows:       []Row{newRow(title, scenario.Throughput)},
		}
	}
	removeLatency := func(spec *load.Spec) { spec.RedisLatency = 0 }
	inputs := addLargeVariants(
		newWorkload("20-bytes", "20-byte payloads", jetStreamFast,
			newBatchSpec(100_000, load.Spec{PayloadBytes: 20})),
		newWorkload("16-kib", "16 KiB payloads", jetStreamFast,
			load.Spec{MessageCount: 3000, PublisherCount: 8, BatchSize: 20, PayloadBytes: 16 << 10}),
		newWorkload("1-mib", "1 MiB payloads", jetStreamAsync,
			load.Spec{MessageCount: 50, PublisherCount: 8, PayloadBytes: 1 << 20}),
		newWorkload("random", "incompressible 200-byte payloads", jetStreamFast,
			newBatchSpec(100_000, load.Spec{PayloadBytes: 200, Incompressible: true})),
		newWorkload("random-16-kib", "incompressible 16 KiB payloads", jetStreamFast, load.Spec{
			MessageCount: 3000, PublisherCount: 8, BatchSize: 20, PayloadBytes: 16 << 10, Incompressible: true,
		}),
		newWorkload("attributes", "64 attributes", jetStreamFast,
			newBatchSpec(8000, load.Spec{AttributeCount: 64})),
		newWorkload("groups", "50 groups on a topic: deliveries", jetStreamFast,
			newBatchSpec(3200, load.Spec{GroupCount: 50})),
		newWorkload("topics", "5,000 active topics, batches of 10", jetStreamShared,
			load.Spec{MessageCount: 50_000, PublisherCount: 64, BatchSize: 10, TopicCount: 5000}),
		newWorkload("in-flight-1", "`max_in_flight` 1", jetStreamFast,
			newBatchSpec(1000, load.Spec{MaxInFlight: 1})),
		newWorkload("ack-each", "one confirmed Ack call per message", jetStreamFast,
			newBatchSpec(15_000, load.Spec{AckIndividually: true})),
		Workload{
			Name:       "slow-publisher",
			Scenario:   scenario.MeasureBacklog,
			Spec:       load.Spec{MessageCount: 3000, TimeLimit: 6 * time.Second},
			Candidates: []Candidate{leatStub, jetStreamAsync},
			Rows: []Row{
				newRow("one publisher, one message at a time: publishing", scenario.PublishRate),
				newRow("draining that backlog", scenario.DrainRate),
			},
		},
		newWorkload("lag", "1 ms latency to Redis, batches (JetStream: none)", jetStreamFast.withSpec(removeLatency),
			newBatchSpec(50_000, load.Spec{RedisLatency: time.Millisecond})),
		newWorkload("lag-single", "1 ms latency to Redis, single messages, 256 publishers",
			jetStreamAsync.withSpec(removeLatency),
			load.Spec{MessageCount: 15_000, PublisherCount: 256, RedisLatency: time.Millisecond}),
	)
	operations := addLargeVariants(Workload{
		Name:       "dead-letters",
		Scenario:   scenario.MeasureOperations,
		Spec:       newBatchSpec(100_000, load.Spec{RejectAll: true, TimeLimit: 20 * time.Second}),
		Candidates: []Candidate{leatStub, jetStreamFast},
		Rows:       []Row{newRow("publishing and rejecting every message", scenario.Throughput)},
	})
	return []Table{
		{Name: "inputs", SlowPath: true, Workloads: inputs},
		{Name: "operations", SlowPath: true, Workloads: operations},
	}
}

// addLargeVariants follows each workload with its LargeSuffix variant, and marks both as SingleRun.
func addLargeVariants(workloads ...Workload) (result []Workload) {
	for _, workload := range workloads {
		workload.SingleRun = true
		large := workload
		large.Name += LargeSuffix
		large.Spec.MessageCount *= 10
		result = append(result, workload, large)
	}
	return result
}
