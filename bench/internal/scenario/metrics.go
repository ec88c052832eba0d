package scenario

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/leatmq/leat/bench/internal/environment"
)

// Metric is the name of a measured quantity, and ends in its unit. Saved results use these names.
type Metric string

// The metrics, except those of NewOperationMetric.
const (
	DeliveredCount   Metric = "messages"   // per group
	UndeliveredCount Metric = "unfinished" // deliveries outstanding at the time limit
	Throughput       Metric = "rate/s"     // deliveries, end to end
	PublishRate      Metric = "publish/s"
	DrainRate        Metric = "drain/s"
	LatencyP50       Metric = "p50_ms"
	LatencyP99       Metric = "p99_ms"

	// Costs per delivery.
	ClientCPU Metric = "client_cpu_us"
	BrokerCPU Metric = "broker_cpu_us"
	RedisCPU  Metric = "redis_cpu_us"
	LuaTime   Metric = "lua_us" // Redis's time in scripts and functions
	LuaCalls  Metric = "lua_calls"

	Imbalance Metric = "imbalance_%" // largest deviation of a primary's CPU time from the mean
	Overhead  Metric = "overhead_%"  // of the broker's CPU time; see Environment.StopAndReadOverhead

	StoredBytes    Metric = "stored_B" // Redis memory per queued message
	PeakMemory     Metric = "peak_MiB" // of the broker
	LongestLuaCall Metric = "script_ms"
	FsyncTime      Metric = "sync_ms"

	StartupTime     Metric = "ready_ms"
	IdleMemory      Metric = "idle_MiB"
	AnonymousMemory Metric = "own_MiB"    // IdleMemory without file-backed pages
	IdleCPU         Metric = "idle_cpu_%" // of one core, for broker and Redis together
	StreamMemory    Metric = "stream_KiB"
	ConnectionCount Metric = "connections"
)

const operationSuffix = "_call_ms"

// NewOperationMetric returns the metric for the duration of the driver.Operation with the given name.
func NewOperationMetric(name string) Metric { return Metric(name + operationSuffix) }

// OperationName is the inverse of NewOperationMetric. ok is false for any other metric.
func (m Metric) OperationName() (name string, ok bool) {
	return strings.CutSuffix(string(m), operationSuffix)
}

// IsRate reports whether m is a rate. Higher is better for a rate, and lower for every other metric.
func (m Metric) IsRate() bool { return strings.HasSuffix(string(m), "/s") }

// Metrics holds the measurements of one run.
type Metrics map[Metric]float64

func toMilliseconds(duration time.Duration) float64 { return duration.Seconds() * 1e3 }

func computeRate(count int, startTime time.Time) float64 {
	return float64(count) / time.Since(startTime).Seconds()
}

// usageSnapshot holds the cumulative counters at the start of a measurement.
type usageSnapshot struct {
	lua environment.LuaUsage
	cpu environment.CPUUsage
}

func (r *Run) takeUsageSnapshot(ctx context.Context) (usageSnapshot, error) {
	lua, luaErr := r.env.ReadLuaUsage(ctx)
	cpu, cpuErr := r.env.ReadCPUUsage()
	return usageSnapshot{lua, cpu}, errors.Join(luaErr, cpuErr)
}

// recordUsage records the CPU and Lua cost since start, divided by deliveryCount.
func (r *Run) recordUsage(ctx context.Context, start usageSnapshot, deliveryCount int) error {
	cpu, cpuErr := r.env.ReadCPUUsageSince(start.cpu)
	lua, luaErr := r.env.ReadLuaUsage(ctx)
	for metric, total := range map[Metric]float64{
		ClientCPU: cpu.Client.Seconds() * 1e6,
		BrokerCPU: cpu.Broker.Seconds() * 1e6,
		RedisCPU:  cpu.SumRedis().Seconds() * 1e6,
		LuaTime:   float64(lua.Microseconds - start.lua.Microseconds),
		LuaCalls:  float64(lua.CallCount - start.lua.CallCount),
	} {
		if total > 0 {
			r.metrics[metric] = total / float64(deliveryCount)
		}
	}
	if r.spec.PrimaryCount > 0 {
		meanCPUTime := float64(cpu.SumRedis()) / float64(len(cpu.Redis))
		for _, cpuTime := range cpu.Redis {
			r.metrics[Imbalance] = max(r.metrics[Imbalance], 100*math.Abs(float64(cpuTime)/meanCPUTime-1))
		}
	}
	return errors.Join(cpuErr, luaErr)
}

// recordServerMetrics records the metrics that are read at the end of every scenario.
func (r *Run) recordServerMetrics(ctx context.Context) error {
	if r.env.Broker != nil {
		memory, err := r.env.Broker.ReadMemoryUsage()
		if err != nil {
			return err
		}
		r.metrics[PeakMemory] = memory.PeakResident / (1 << 20)
	}
	if r.spec.Durable {
		fsyncTime, err := r.env.MeasureFsyncTime()
		r.metrics[FsyncTime] = toMilliseconds(fsyncTime)
		return err
	}
	if len(r.env.Redis) == 0 {
		return nil
	}
	longest, err := r.env.FindLongestLuaCall(ctx)
	r.metrics[LongestLuaCall] = toMilliseconds(longest)
	return err
}
