package service

import (
	"cmp"
	"context"
	"math"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/service/auth"
	"github.com/leatmq/leat/internal/service/quota"
	"github.com/leatmq/leat/internal/service/validation"
)

// SendFunc writes one frame to a subscriber. It returns context.Canceled if the subscriber has disconnected: any
// error that is not a context error or an *apierror.Error is logged as an internal one.
type SendFunc func(*leatv1.SubscribeResponse) error

// subscription is the request type of subscribeOperation.
type subscription struct {
	request *leatv1.SubscribeRequest
	send    SendFunc
}

var subscribeOperation = &operation[subscription, struct{}]{
	method: methods["Subscribe"],
	authorize: func(principal *auth.Principal, sub subscription) error {
		return authorizeSubscribe(principal, sub.request)
	},
	validate: func(sub subscription) error { return validation.CheckSubscribe(sub.request) },
	cost:     func(subscription) quota.Cost { return quota.Cost{IsStream: true} },
	execute:  (*Session).executeSubscribe,
}

// Subscribe passes deliveries and notices to send, on the calling goroutine. It returns nil when request's
// max_messages or idle_timeout is reached. It returns an error when ctx is done, send fails, the broker drains, or the
// caller's credential becomes invalid.
func (s *Session) Subscribe(ctx context.Context, request *leatv1.SubscribeRequest, send SendFunc) error {
	_, err := s.run(ctx, subscribeOperation, subscription{request: request, send: send})
	return err
}

func (s *Session) executeSubscribe(ctx context.Context, sub subscription) (struct{}, error) {
	if err := s.service.drainer.addStream(); err != nil {
		return struct{}{}, err
	}
	defer s.service.drainer.removeStream()
	metrics := s.service.metrics.OpenStream(sub.request)
	defer metrics.CloseStream()

	err := s.service.authenticator.RunWhileValid(ctx, s.call.getCredential(), func(ctx context.Context) error {
		return s.serveStream(ctx, sub.request, func(frame *leatv1.SubscribeResponse) error {
			// No frame is sent after the credential has become invalid.
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := sub.send(frame); err != nil {
				return err
			}
			metrics.RecordFrame(frame)
			return nil
		})
	})
	return struct{}{}, err
}

func (s *Session) serveStream(ctx context.Context, request *leatv1.SubscribeRequest, send SendFunc) error {
	source, err := s.openFrameSource(ctx, request)
	if err != nil {
		return err
	}
	defer source.close()

	drainer := s.service.drainer
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(drainer.started, cancel)()
	err = send(source.newNotice(leatv1.Notice_NOTICE_READY))
	if err == nil {
		err = sendFrames(ctx, request, source, send)
	}
	if err == nil {
		source.finish()
		return nil
	}
	if !drainer.hasStarted() {
		return err
	}
	source.finish()
	// A send error is ignored: the subscriber may close the stream immediately and still send its Acks.
	_ = send(source.newNotice(leatv1.Notice_NOTICE_DRAIN))
	source.waitUntilSettled(drainer.finished)
	return errDraining
}

// frameSource adapts the three Subscribe modes to one send loop.
type frameSource struct {
	// next waits for a gap or for 1 to maxCount deliveries. It loses nothing if ctx is done first.
	next      func(ctx context.Context, maxCount int) (*leatv1.SubscribeResponse, error)
	newNotice func(leatv1.Notice) *leatv1.SubscribeResponse
	// finish marks the end of the stream as graceful, so that its in-flight deliveries keep their leases.
	finish func()
	// waitUntilSettled blocks until the stream has no in-flight delivery, or ctx is done.
	waitUntilSettled func(ctx context.Context)
	close            func()
}

func (s *Session) openFrameSource(ctx context.Context, request *leatv1.SubscribeRequest) (*frameSource, error) {
	source := &frameSource{
		newNotice: func(notice leatv1.Notice) *leatv1.SubscribeResponse {
			return &leatv1.SubscribeResponse{Notice: notice}
		},
		finish:           func() {},
		waitUntilSettled: func(context.Context) {},
	}
	switch {
	case len(request.GetChannels()) > 0:
		channels, err := s.service.broker.Hub.Subscribe(ctx, request)
		if err != nil {
			return nil, err
		}
		source.next = channels.Next
		source.close = channels.Close
	case request.GetGroup() == "":
		follower, err := s.service.broker.LogReader.Follow(ctx, request)
		if err != nil {
			return nil, err
		}
		source.next = follower.Next
		source.newNotice = follower.Notice
		source.close = follower.Close
	default:
		consumer, err := s.service.broker.Dispatcher.Subscribe(ctx, request, s.call.getPeerName())
		if err != nil {
			return nil, err
		}
		source.next = consumer.Next
		source.newNotice = consumer.Notice
		source.finish = consumer.Finish
		source.waitUntilSettled = consumer.WaitUntilSettled
		source.close = consumer.Close
	}
	return source, nil
}

// sendFrames sends deliveries and heartbeats. It returns nil when request's max_messages or idle_timeout is reached.
func sendFrames(ctx context.Context, request *leatv1.SubscribeRequest, source *frameSource, send SendFunc) error {
	idleTimeout := cmp.Or(request.GetIdleTimeout().AsDuration(), math.MaxInt64)
	remainingCount := cmp.Or(request.GetMaxMessages(), math.MaxInt64)
	lastDeliveryTime := time.Now()
	for remainingCount > 0 {
		// Heartbeats are aligned to whole seconds, so that those of one connection share a write.
		heartbeatDelay := time.Until(time.Now().Add(limits.HeartbeatInterval).Round(time.Second))
		waitCtx, cancel := context.WithTimeout(ctx, min(heartbeatDelay, idleTimeout-time.Since(lastDeliveryTime)))
		frame, err := source.next(waitCtx, int(min(remainingCount, limits.MaxBatch)))
		timedOut := waitCtx.Err() != nil
		cancel()
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case !timedOut:
			return err
		case time.Since(lastDeliveryTime) >= idleTimeout:
			return nil
		default:
			frame = source.newNotice(leatv1.Notice_NOTICE_HEARTBEAT)
		}
		if err := send(frame); err != nil {
			return err
		}
		if deliveryCount := len(frame.GetDeliveries()); deliveryCount > 0 {
			remainingCount -= int64(deliveryCount)
			lastDeliveryTime = time.Now()
		}
		if remainingCount > 0 && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}
