package dispatch

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/frame"
	"github.com/leatmq/leat/internal/store"
)

// crashGracePeriod lets the Acks and Nacks of a closing client arrive before its leases expire.
const crashGracePeriod = 1500 * time.Millisecond

// Subscription is one stream of a group. It is not safe for concurrent use.
type Subscription struct {
	dispatcher *Dispatcher
	request    *leatv1.SubscribeRequest
	name       string
	consumer   *consumer
	sizer      frame.Sizer
	// unsent is a frame that Next has taken and not returned, because its automatic Ack is not complete.
	unsent *fetchResult
}

// Subscribe opens a stream for a validated request. peerAddress is its name if the request has none.
func (d *Dispatcher) Subscribe(
	ctx context.Context, request *leatv1.SubscribeRequest, peerAddress string,
) (*Subscription, error) {
	s := &Subscription{dispatcher: d, request: request, name: cmp.Or(request.GetSubscriberName(), peerAddress)}
	start := store.NewStart(request.GetStart(), request.GetStartTime())
	for {
		group, err := d.catalog.GetGroup(ctx, request.GetTopic(), request.GetGroup(), catalog.CreateIfMissing, start)
		if err != nil {
			return nil, err
		}
		if err = s.openConsumer(ctx, group); !errors.Is(err, store.ErrStale) {
			return s, err
		}
		if err := d.catalog.RepairGroup(ctx, group); err != nil {
			return nil, err
		}
	}
}

func (s *Subscription) openConsumer(ctx context.Context, group *catalog.Group) error {
	c := newConsumer(s.name, true, s.request.GetAckTimeout().AsDuration(), s.request.GetAsText())
	c.maxInFlight = int(s.request.GetMaxInFlight())
	c.minInFlight = int(s.request.GetMinInFlight())
	c.autoAck = s.request.GetAutoAck()
	if c.autoAck {
		c.maxInFlight = limits.MaxInFlight
	}
	if err := s.dispatcher.addConsumer(group, c); err != nil {
		return err
	}
	if err := c.dispatcher.readers[0].registerConsumer(ctx, group, c); err != nil {
		c.close(store.KeepLeaseDeadlines)
		c.dispatcher.removeConsumer(c)
		return err
	}
	s.consumer = c
	return nil
}

// Notice returns a frame without deliveries.
func (s *Subscription) Notice(notice leatv1.Notice) *leatv1.SubscribeResponse {
	response := &leatv1.SubscribeResponse{Notice: notice}
	if g := s.consumer.dispatcher; notice == leatv1.Notice_NOTICE_READY {
		g.mu.Lock()
		defer g.mu.Unlock()
		response.AckTimeout = durationpb.New(s.consumer.applyDefaults(g.group).AckTimeout)
	}
	return response
}

// Next waits for a frame of 1 to maxCount deliveries, or a NOTICE_GAP. Nothing is lost when ctx ends.
func (s *Subscription) Next(ctx context.Context, maxCount int) (*leatv1.SubscribeResponse, error) {
	for s.unsent == nil {
		if gap := s.pollConsumer(maxCount); gap != nil {
			return gap, nil
		}
		if s.unsent != nil {
			break
		}
		select {
		case <-s.consumer.wake:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.consumer.dispatcher.ctx.Done():
			if err := s.moveToNewGroup(ctx); err != nil {
				return nil, err
			}
		}
	}
	if err := s.ackAutomatically(ctx); err != nil {
		return nil, err
	}
	sent := s.unsent.frame
	s.unsent = nil
	s.sizer.RecordSent(sent.Bytes)
	return &leatv1.SubscribeResponse{Deliveries: sent.Deliveries}, nil
}

// pollConsumer returns a pending NOTICE_GAP. Otherwise it moves the consumer's frame to unsent, or requests one.
func (s *Subscription) pollConsumer(maxCount int) *leatv1.SubscribeResponse {
	c := s.consumer
	c.dispatcher.mu.Lock()
	defer c.dispatcher.mu.Unlock()
	if c.hasGap {
		gap := &leatv1.SubscribeResponse{Notice: leatv1.Notice_NOTICE_GAP, Missed: c.missedCount}
		c.hasGap = false
		c.missedCount = 0
		return gap
	}
	s.unsent = c.takeResult()
	if s.unsent == nil && c.requestedCount == 0 {
		c.requestMessages(min(maxCount, maxFetchCount), s.sizer.Bytes())
	}
	return nil
}

// ackAutomatically keeps the frame when ctx ends, because an Ack that failed may have been stored.
func (s *Subscription) ackAutomatically(ctx context.Context) error {
	g, result := s.consumer.dispatcher, s.unsent
	for len(result.autoAckTokens) > 0 {
		err := g.settler.Complete(g.ctx, g.getPartition(result.partitionIndex), store.Acked, result.autoAckTokens)
		if err == nil || errors.Is(err, store.ErrStale) || g.ctx.Err() != nil {
			result.autoAckTokens = nil
			break
		}
		if apierror.IsPermanent(err) {
			return err
		}
		if sleep(ctx, retryDelay); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// moveToNewGroup continues the stream in the group that has replaced its own. After a transient error it returns nil
// without moving, and Next calls it again.
func (s *Subscription) moveToNewGroup(ctx context.Context) error {
	old := s.consumer
	if cause := context.Cause(old.dispatcher.ctx); !errors.Is(cause, errGroupReplaced) {
		return cause
	}
	old.dispatcher.mu.Lock()
	oldGroup := old.dispatcher.group
	old.dispatcher.mu.Unlock()
	group, err := s.dispatcher.catalog.ReloadGroup(ctx, oldGroup)
	if err == nil {
		if err = s.openConsumer(ctx, group); errors.Is(err, store.ErrStale) {
			if err = s.dispatcher.catalog.RepairGroup(ctx, group); err == nil {
				return nil
			}
		}
	}
	if catalog.IsNotFound(err) || apierror.IsPermanent(err) {
		return err
	} else if err != nil {
		sleep(ctx, retryDelay)
		return nil
	}
	old.dispatcher.removeConsumer(old)
	s.consumer.dispatcher.mu.Lock()
	defer s.consumer.dispatcher.mu.Unlock()
	s.consumer.hasGap = true
	return nil
}

// Finish ends the stream normally: its deliveries keep their full ack timeout.
func (s *Subscription) Finish() { s.consumer.close(store.KeepLeaseDeadlines) }

// WaitUntilSettled returns once a finished stream has nothing in flight, or ctx ends.
func (s *Subscription) WaitUntilSettled(ctx context.Context) {
	for c, g := s.consumer, s.consumer.dispatcher; ; {
		g.mu.Lock()
		inFlightCount := c.getInFlightCount()
		g.mu.Unlock()
		if inFlightCount == 0 {
			return
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
			return
		case <-g.ctx.Done():
			return
		}
	}
}

// Close ends the stream. Unless Finish was called, that counts as a crash.
func (s *Subscription) Close() {
	s.consumer.close(crashGracePeriod)
	s.consumer.dispatcher.removeConsumer(s.consumer)
}
