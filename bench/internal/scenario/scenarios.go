package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
)

// MeasureEndToEnd publishes to subscribers that are already connected. It measures from the first
// publish until the server has processed the last ack.
func MeasureEndToEnd(ctx context.Context, r *Run) error {
	if r.spec.PrescheduledCount > 0 {
		prescheduled := load.Spec{
			MessageCount: r.spec.PrescheduledCount, PublisherCount: 8, BatchSize: 100,
			Scheduled: true, ScheduleSpread: time.Hour, TimeLimit: time.Hour,
		}.Scale(1)
		if _, err := r.publishMessages(ctx, prescheduled, load.NewMessageTracker(prescheduled)); err != nil {
			return err
		}
	}
	r.tracker = load.NewMessageTracker(r.spec)
	if err := r.startSubscribers(ctx); err != nil {
		return err
	}
	startUsage, err := r.takeUsageSnapshot(ctx)
	if err != nil {
		return err
	}
	startTime, err := r.publishMessages(ctx, r.spec, r.tracker)
	if err != nil {
		return err
	}
	deliveryCount, err := r.waitUntilDrained(ctx)
	if err != nil {
		return err
	}
	r.metrics[Throughput] = computeRate(deliveryCount, startTime)
	if r.spec.MeasuresLatency() {
		r.metrics[LatencyP50] = toMilliseconds(r.tracker.ComputeLatency(0.5))
		r.metrics[LatencyP99] = toMilliseconds(r.tracker.ComputeLatency(0.99))
	}
	return r.recordUsage(ctx, startUsage, deliveryCount)
}

// MeasureBacklog publishes every message, measures Redis memory, and then subscribes. Its Throughput
// covers both phases, and excludes the wait until scheduled messages are due.
func MeasureBacklog(ctx context.Context, r *Run) error {
	memoryBefore, err := r.env.SumInfoField(ctx, "Memory", "used_memory")
	if err != nil {
		return err
	}
	r.tracker = load.NewMessageTracker(r.spec)
	startUsage, err := r.takeUsageSnapshot(ctx)
	if err != nil {
		return err
	}
	publishStartTime, err := r.publishMessages(ctx, r.spec, r.tracker)
	if err != nil {
		return err
	}
	r.metrics[PublishRate] = computeRate(r.tracker.PublishedCount(), publishStartTime)
	if len(r.env.Redis) > 0 {
		memoryAfter, err := r.env.SumInfoField(ctx, "Memory", "used_memory")
		if err != nil {
			return err
		}
		r.metrics[StoredBytes] = (memoryAfter - memoryBefore) / float64(r.tracker.PublishedCount())
	}
	if r.spec.Scheduled {
		if err := environment.Sleep(ctx, time.Until(r.tracker.FirstDeliverTime())); err != nil {
			return err
		}
	}

	drainStartTime := time.Now()
	if err := r.startSubscribers(ctx); err != nil {
		return err
	}
	deliveryCount, err := r.waitUntilDrained(ctx)
	if err != nil {
		return err
	}
	r.metrics[DrainRate] = computeRate(deliveryCount, drainStartTime)
	r.metrics[Throughput] = 1 / (1/r.metrics[PublishRate] + 1/r.metrics[DrainRate])
	return r.recordUsage(ctx, startUsage, deliveryCount)
}

// MeasureStartup measures a broker's startup time, and its memory after Spec.TimeLimit without traffic.
func MeasureStartup(ctx context.Context, r *Run) error {
	if err := environment.Sleep(ctx, r.spec.TimeLimit); err != nil {
		return err
	}
	memory, err := r.env.Broker.ReadMemoryUsage()
	r.metrics[StartupTime] = toMilliseconds(r.env.StartupTime)
	r.metrics[IdleMemory] = memory.Resident / (1 << 20)
	r.metrics[AnonymousMemory] = memory.Anonymous / (1 << 20)
	return err
}

// MeasureIdleStreams starts the subscribers, and measures their cost during Spec.TimeLimit without
// traffic. It then publishes, to verify that they were still subscribed.
func MeasureIdleStreams(ctx context.Context, r *Run) error {
	memoryBefore, err := r.env.Broker.ReadMemoryUsage()
	if err != nil {
		return err
	}
	r.tracker = load.NewMessageTracker(r.spec)
	if err := errors.Join(r.startSubscribers(ctx), environment.Sleep(ctx, time.Second)); err != nil {
		return err
	}
	startTime := time.Now()
	startCPU, err := r.env.ReadCPUUsage()
	if err := errors.Join(err, environment.Sleep(ctx, r.spec.TimeLimit)); err != nil {
		return err
	}
	cpu, cpuErr := r.env.ReadCPUUsageSince(startCPU)
	r.metrics[IdleCPU] = 100 * float64(cpu.Broker+cpu.SumRedis()) / float64(time.Since(startTime))
	memoryAfter, memoryErr := r.env.Broker.ReadMemoryUsage()
	r.metrics[StreamMemory] = (memoryAfter.Resident - memoryBefore.Resident) / 1024 / float64(r.spec.CountSubscribers())
	clientCount, infoErr := r.env.SumInfoField(ctx, "Clients", "connected_clients")
	r.metrics[ConnectionCount] = clientCount - 1 // without the connection that sent INFO
	if err := errors.Join(cpuErr, memoryErr, infoErr); err != nil {
		return err
	}
	if _, err := r.publishMessages(ctx, r.spec, r.tracker); err != nil {
		return err
	}
	_, err = r.waitUntilDrained(ctx)
	return err
}

// MeasureOperations runs MeasureEndToEnd, then times each of the driver's operations once on the
// resulting state.
func MeasureOperations(ctx context.Context, r *Run) error {
	if err := MeasureEndToEnd(ctx, r); err != nil {
		return err
	}
	r.stopSubscribers()
	for _, operation := range r.driver.Operations {
		if operation.RefillTopic {
			if _, err := r.publishMessages(ctx, r.spec, load.NewMessageTracker(r.spec)); err != nil {
				return err
			}
		}
		if operation.Prepare != nil {
			if err := operation.Prepare(ctx); err != nil {
				return fmt.Errorf("prepare %s: %w", operation.Name, err)
			}
		}
		startTime := time.Now()
		if err := operation.Run(ctx); err != nil {
			return fmt.Errorf("%s: %w", operation.Name, err)
		}
		r.metrics[NewOperationMetric(operation.Name)] = toMilliseconds(time.Since(startTime))
	}
	return nil
}

// MeasureOverhead runs MeasureEndToEnd on a profiled broker, and records Overhead.
func MeasureOverhead(ctx context.Context, r *Run) error {
	if err := MeasureEndToEnd(ctx, r); err != nil {
		return err
	}
	r.stopSubscribers()
	fraction, err := r.env.StopAndReadOverhead()
	r.metrics[Overhead] = 100 * fraction
	return err
}
