package dispatch

import (
	"cmp"
	"context"
	"errors"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

const (
	defaultPullWait = 10 * time.Second
	// pullBytes leaves a margin below the frame limit, because the store only estimates message sizes.
	pullBytes = limits.FrameBytes * 3 / 4
)

// Pull serves a validated request. Closing stopWaiting ends its wait early.
func (d *Dispatcher) Pull(
	ctx context.Context, request *leatv1.PullRequest, peerAddress string, stopWaiting <-chan struct{},
) ([]*leatv1.Delivery, error) {
	wait := defaultPullWait
	if request.GetWait() != nil {
		wait = request.GetWait().AsDuration()
	}
	for deadline := time.Now().Add(wait); ; {
		group, err := d.catalog.GetGroup(
			ctx, request.GetTopic(), request.GetGroup(), catalog.CreateIfMissing, store.Earliest)
		if err != nil {
			return nil, err
		}
		c := newConsumer("Pull from "+peerAddress, false, request.GetAckTimeout().AsDuration(), request.GetAsText())
		c.maxInFlight = int(cmp.Or(request.GetMaxMessages(), 1))
		if err := d.addConsumer(group, c); err != nil {
			return nil, err
		}
		result := c.waitForResult(ctx, deadline, stopWaiting)
		c.dispatcher.removeConsumer(c)
		c.close(store.KeepLeaseDeadlines)
		if result.frame != nil {
			return result.frame.Deliveries, nil
		}
		// A group that has just been deleted or lost is created by this call, as by any other.
		if !errors.Is(result.err, errGroupReplaced) && !catalog.IsNotFound(result.err) {
			return nil, result.err
		}
	}
}

func (c *consumer) waitForResult(ctx context.Context, deadline time.Time, stopWaiting <-chan struct{}) fetchResult {
	g := c.dispatcher
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	g.mu.Lock()
	c.requestMessages(c.maxInFlight, pullBytes)
	g.mu.Unlock()
	for {
		phase := consumerWaitExpired
		select {
		case <-c.wake:
			phase = consumerOpen
		case <-timer.C:
		case <-stopWaiting:
			stopWaiting = nil
		case <-ctx.Done():
			return fetchResult{err: ctx.Err()}
		case <-g.ctx.Done():
			return fetchResult{err: context.Cause(g.ctx)}
		}
		g.mu.Lock()
		c.phase = max(c.phase, phase)
		g.assignConsumers()
		result := c.takeResult()
		g.mu.Unlock()
		if result != nil {
			return *result
		}
	}
}
