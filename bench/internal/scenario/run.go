// Package scenario defines the procedures that exercise and measure a system. Each works with any driver
// and any load.Spec. It imports driver, environment and load.
package scenario

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leatmq/leat/bench/internal/driver"
	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
)

const (
	// runTimeout ends a run that hangs.
	runTimeout = 4 * time.Minute
	// drainTimeFactor times Spec.TimeLimit is how long subscribers may receive after publishing has ended.
	// A slower candidate is reported at the rate that it reached.
	drainTimeFactor = 3
	// stallTimeout is the time without a delivery after which the outstanding messages count as lost.
	stallTimeout            = 20 * time.Second
	maxConcurrentSubscribes = 16
)

// Scenario exercises a running system, and records its measurements in the Run.
type Scenario func(context.Context, *Run) error

// Run is one execution of a scenario on newly started servers.
type Run struct {
	env     *environment.Environment
	spec    load.Spec
	driver  *driver.Driver
	tracker *load.MessageTracker
	metrics Metrics

	abort             context.CancelCauseFunc
	cancelSubscribers context.CancelFunc
	subscribers       sync.WaitGroup
}

// Measure starts a system with open, runs the scenario on it, and stops it.
func (scenario Scenario) Measure(
	ctx context.Context, binaries environment.Binaries, open driver.OpenFunc, spec load.Spec,
) (Metrics, error) {
	if spec.Lockstep && spec.PublisherCount != 1 {
		return nil, fmt.Errorf("callers must be 1 when lockstep is true, got %d", spec.PublisherCount)
	}
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	env, err := environment.New(binaries, spec)
	if err != nil {
		return nil, err
	}
	defer env.Close()

	r := &Run{env: env, spec: spec, metrics: Metrics{}, abort: abort, cancelSubscribers: func() {}}
	defer r.stopSubscribers()
	r.driver, err = open(ctx, env)
	if err == nil {
		runtime.GC() // so that this run does not collect the previous run's garbage
		err = scenario(ctx, r)
	}
	if err == nil {
		err = r.recordServerMetrics(ctx)
	}
	if cause := context.Cause(ctx); cause != nil {
		err = cause
	}
	if err != nil && env.Broker != nil {
		err = fmt.Errorf("%w\nend of the broker's log:\n%s", err, env.Broker.ReadLogTail())
	}
	return r.metrics, err
}

// startSubscribers starts all subscribers of the spec. If one of them ends, the run is aborted.
func (r *Run) startSubscribers(ctx context.Context) error {
	ctx, r.cancelSubscribers = context.WithCancel(ctx)
	var subscribeCalls errgroup.Group
	subscribeCalls.SetLimit(maxConcurrentSubscribes)
	for index := range r.spec.CountSubscribers() {
		groupIndex := index / r.spec.TopicCount % r.spec.GroupCount
		slot := driver.SubscriberSlot{
			Index:      index,
			TopicIndex: index % r.spec.TopicCount,
			GroupIndex: groupIndex,
			Checker:    r.tracker.Checkers[groupIndex],
		}
		subscribeCalls.Go(func() error {
			receive, err := r.driver.Subscribe(ctx, slot)
			if err != nil {
				return fmt.Errorf("subscribe: %w", err)
			}
			r.subscribers.Go(func() {
				if err := receive(); ctx.Err() == nil {
					r.abort(errors.Join(fmt.Errorf("subscriber %d ended unexpectedly", index), err))
				}
			})
			return nil
		})
	}
	return subscribeCalls.Wait()
}

func (r *Run) stopSubscribers() {
	r.cancelSubscribers()
	r.subscribers.Wait()
}

// publishMessages publishes the messages of tracker until none remain or spec.TimeLimit has elapsed. It
// returns the start time of the measured part.
func (r *Run) publishMessages(ctx context.Context, spec load.Spec, tracker *load.MessageTracker) (time.Time, error) {
	startTime := time.Now()
	publishers, publishCtx := errgroup.WithContext(ctx)
	for publisherIndex := range spec.PublisherCount {
		publishers.Go(func() error {
			batchIndex := publisherIndex
			for ; batchIndex*spec.BatchSize < spec.MessageCount; batchIndex += spec.PublisherCount {
				if batchIndex > publisherIndex && time.Since(startTime) > spec.TimeLimit {
					break
				}
				if spec.PublishRate > 0 {
					offset := time.Duration(batchIndex*spec.BatchSize) * time.Second / time.Duration(spec.PublishRate)
					time.Sleep(time.Until(startTime.Add(offset)))
				}
				if err := waitForSubscribers(publishCtx, &spec, tracker); err != nil {
					return err
				}
				batch := tracker.GenerateBatch(batchIndex)
				if err := r.driver.Publish(publishCtx, publisherIndex, batchIndex%spec.TopicCount, batch); err != nil {
					return fmt.Errorf("publish: %w", err)
				}
			}
			return nil
		})
	}
	if err := publishers.Wait(); err != nil || r.driver.Flush == nil {
		return startTime, err
	}
	if r.driver.PublishesOnFlush {
		startTime = time.Now()
	}
	return startTime, r.driver.Flush(ctx)
}

// waitForSubscribers blocks while spec.Lockstep or spec.MaxBacklog forbids the next batch.
func waitForSubscribers(ctx context.Context, spec *load.Spec, tracker *load.MessageTracker) error {
	// Polling would add up to its interval to every round trip, so Lockstep waits for a signal.
	for spec.Lockstep && tracker.CountBacklog() > 0 {
		select {
		case <-tracker.DeliverySignal():
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(stallTimeout):
			return errors.Join(tracker.Err(), fmt.Errorf("no delivery within %v of a publish", stallTimeout))
		}
	}
	if spec.MaxBacklog == 0 {
		return nil
	}
	return environment.WaitUntil(ctx, func() (bool, error) { return tracker.CountBacklog() < spec.MaxBacklog, nil })
}

// waitUntilDrained waits until every group has settled every message, and returns the number of
// deliveries. If messages are still arriving at the drain deadline, it records UndeliveredCount.
func (r *Run) waitUntilDrained(ctx context.Context) (deliveryCount int, err error) {
	expectedCount := r.tracker.PublishedCount() * r.spec.GroupCount
	deadline := time.Now().Add(drainTimeFactor*r.spec.TimeLimit + r.spec.Delay)
	lastProgressTime := time.Now()
	err = environment.WaitUntil(ctx, func() (bool, error) {
		previousCount := deliveryCount
		_, deliveryCount = r.tracker.CountDeliveries()
		switch err := r.tracker.Err(); {
		case err != nil:
			return false, err
		case deliveryCount == expectedCount && r.driver.IsSettled != nil:
			return r.driver.IsSettled(ctx)
		case deliveryCount == expectedCount:
			return true, nil
		case deliveryCount > previousCount:
			lastProgressTime = time.Now()
			return lastProgressTime.After(deadline), nil
		case time.Since(lastProgressTime) > stallTimeout:
			return false, fmt.Errorf("%d of %d deliveries are missing after %v without progress",
				expectedCount-deliveryCount, expectedCount, stallTimeout)
		}
		return false, nil
	})
	r.metrics[DeliveredCount] = float64(deliveryCount / r.spec.GroupCount)
	if deliveryCount < expectedCount {
		r.metrics[UndeliveredCount] = float64(expectedCount - deliveryCount)
	}
	return deliveryCount, err
}
