package client

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

var (
	errHeartbeatTimeout = convertRPCError(status.Error(codes.Unavailable, "no frame within the heartbeat timeout"))
	// errReopenStream requests a new stream although the current one has not failed.
	errReopenStream = errors.New("the stream delivers no more messages")
)

// stream is one Subscribe RPC with a heartbeat timeout.
type stream struct {
	frames           grpc.ServerStreamingClient[leatv1.SubscribeResponse]
	ctx              context.Context
	cancel           context.CancelCauseFunc
	heartbeatTimer   *time.Timer
	heartbeatTimeout time.Duration
	markConnStale    func()
	wasAccepted      bool // a frame has arrived, so the broker accepted the request
}

func (c *Client) openStream(ctx context.Context, request *leatv1.SubscribeRequest) (*stream, error) {
	conn, err := c.conns.acquireConn()
	if err != nil {
		return nil, err
	}
	s := &stream{heartbeatTimeout: c.heartbeatTimeout, markConnStale: func() { c.conns.markStale(conn) }}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	context.AfterFunc(s.ctx, func() { c.conns.releaseConn(conn) })
	s.heartbeatTimer = time.AfterFunc(s.heartbeatTimeout, func() { s.cancel(errHeartbeatTimeout) })
	defer s.heartbeatTimer.Stop()
	s.frames, err = leatv1.NewBrokerServiceClient(conn).Subscribe(s.ctx, request)
	if err != nil {
		return nil, s.closeWithError(err)
	}
	return s, nil
}

// receiveFrame returns the next frame, or io.EOF if the stream ended with OK. For NOTICE_DRAIN it
// returns errReopenStream and leaves the stream open. After any other error the stream is closed.
func (s *stream) receiveFrame() (*leatv1.SubscribeResponse, error) {
	s.heartbeatTimer.Reset(s.heartbeatTimeout)
	frame, err := s.frames.Recv()
	s.heartbeatTimer.Stop()
	if err != nil {
		return nil, s.closeWithError(err)
	}
	s.wasAccepted = true
	if frame.GetNotice() == leatv1.Notice_NOTICE_DRAIN {
		s.markConnStale()
		return nil, errReopenStream
	}
	return frame, nil
}

// closeWithError closes the stream, and converts the gRPC error err for the caller.
func (s *stream) closeWithError(err error) error {
	defer s.close()
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	if errors.Is(context.Cause(s.ctx), errHeartbeatTimeout) {
		err = errHeartbeatTimeout
	}
	if status.Code(err) == codes.Unavailable {
		s.markConnStale()
	}
	return convertRPCError(err)
}

func (s *stream) close() { s.cancel(nil) }

// readWithReconnect opens a stream for request and passes it to readStream, repeatedly, until
// readStream returns nil, ctx is done or an error is permanent. readStream may modify request for
// the next stream, and is responsible for closing its stream.
func (c *Client) readWithReconnect(
	ctx context.Context, request *leatv1.SubscribeRequest, readStream func(*stream) error,
) error {
	reconnectBackoff := newBackoff()
	hasWarned := false
	for {
		s, err := c.openStream(ctx, request)
		if err == nil {
			err = readStream(s)
		}
		if err == nil || ctx.Err() != nil {
			return nil //nolint:nilerr // Cancelling ctx is the normal way to stop.
		}
		if s != nil && s.wasAccepted {
			reconnectBackoff.Reset()
			hasWarned = false
			// If the request has become invalid, as with an expired token, the next stream is rejected.
			// After a deletion, however, the next stream would recreate the topic or group.
			if errors.Is(err, ErrNotFound) || errors.Is(err, ErrConflict) {
				return err
			}
		} else if !isTransientError(err) {
			return err
		}
		if !hasWarned && !errors.Is(err, errReopenStream) {
			hasWarned = true
			c.logger.WarnContext(ctx, "leat: Subscribe stream failed; reconnecting",
				"topic", request.GetTopic(), "group", request.GetGroup(), "error", err)
		}
		if !sleepContext(ctx, reconnectBackoff.NextBackOff()) {
			return nil
		}
	}
}
