package behaviour

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
)

// stream receives the frames of a Subscribe call in the background.
type stream struct {
	t        testingT
	ready    *pb.SubscribeResponse
	cursor   string // of the last frame returned to the test
	cancel   context.CancelFunc
	frames   chan *pb.SubscribeResponse
	err      error // the Recv error; valid after frames is closed
	buffered []*pb.Delivery
}

// openStream subscribes and requires the first frame to be NOTICE_READY.
func openStream(t testingT, broker *brokertest.Broker, request *pb.SubscribeRequest) *stream {
	t.Helper()
	s := startSubscribe(t, broker, request)
	s.ready = s.receiveFrame()
	require.Equal(t, pb.Notice_NOTICE_READY, s.ready.GetNotice())
	return s
}

func startSubscribe(t testingT, broker *brokertest.Broker, request *pb.SubscribeRequest) *stream {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	source, err := broker.Subscribe(ctx, request)
	require.NoError(t, err)
	s := &stream{t: t, cancel: cancel, frames: make(chan *pb.SubscribeResponse, 1024)}
	go func() {
		defer close(s.frames)
		for {
			var frame *pb.SubscribeResponse
			if frame, s.err = source.Recv(); s.err != nil {
				return
			}
			select {
			case s.frames <- frame:
			case <-ctx.Done():
			}
		}
	}()
	return s
}

func (tp *topic) follow(request *pb.SubscribeRequest) *stream {
	tp.t.Helper()
	request.Topic = tp.name
	return openStream(tp.t, tp.nextBroker(), request)
}

func (g *group) subscribe(request *pb.SubscribeRequest) *stream {
	g.t.Helper()
	request.Group = g.name
	return g.topic.follow(request)
}

// subscribeWithWindow subscribes with max_in_flight set to size.
func (g *group) subscribeWithWindow(size int32) *stream {
	g.t.Helper()
	return g.subscribe(&pb.SubscribeRequest{MaxInFlight: size})
}

// receiveFrameWithin returns the next frame other than a heartbeat, or nil if maxWait elapses or the stream ends.
func (s *stream) receiveFrameWithin(maxWait time.Duration) (frame *pb.SubscribeResponse, ended bool) {
	timeout := time.After(maxWait)
	for {
		select {
		case frame, ok := <-s.frames:
			if !ok {
				return nil, true
			}
			s.cursor = frame.GetCursor()
			if frame.GetNotice() != pb.Notice_NOTICE_HEARTBEAT {
				return frame, false
			}
		case <-timeout:
			return nil, false
		}
	}
}

func (s *stream) receiveFrame() *pb.SubscribeResponse {
	s.t.Helper()
	frame, ended := s.receiveFrameWithin(waitTimeout)
	if ended {
		require.Fail(s.t, "the stream ended", s.err)
	}
	require.NotNil(s.t, frame, "timed out waiting for a frame")
	return frame
}

// receiveBatch waits for a frame and requires it to contain deliveries.
func (s *stream) receiveBatch() []*pb.Delivery {
	s.t.Helper()
	frame := s.receiveFrame()
	require.NotEmpty(s.t, frame.GetDeliveries(), "received %v", frame)
	return frame.GetDeliveries()
}

// receive waits for the next n deliveries.
func (s *stream) receive(n int) (received []*pb.Delivery) {
	s.t.Helper()
	for len(s.buffered) < n {
		s.buffered = append(s.buffered, s.receiveBatch()...)
	}
	received, s.buffered = s.buffered[:n:n], s.buffered[n:]
	return received
}

// receiveSkippingGaps is receive for a stream that may send NOTICE_GAP.
func (s *stream) receiveSkippingGaps(n int) []*pb.Delivery {
	s.t.Helper()
	for len(s.buffered) < n {
		s.buffered = append(s.buffered, s.receiveFrame().GetDeliveries()...)
	}
	return s.receive(n)
}

func (s *stream) requireNotice(expected pb.Notice) *pb.SubscribeResponse {
	s.t.Helper()
	frame := s.receiveFrame()
	require.Equal(s.t, expected, frame.GetNotice(), "received %v", frame)
	return frame
}

// requireNoUnreadFrame requires that the stream is open and has received only heartbeats since the last read.
// It does not wait.
func (s *stream) requireNoUnreadFrame() {
	s.t.Helper()
	require.Empty(s.t, getPayloads(s.buffered))
	for {
		select {
		case frame, isOpen := <-s.frames:
			require.True(s.t, isOpen, "the stream ended")
			require.Equal(s.t, pb.Notice_NOTICE_HEARTBEAT, frame.GetNotice(), "received %v", frame)
		default:
			return
		}
	}
}

// requireCaughtUp publishes a marker message and requires it to be the next delivery of every follower.
func (tp *topic) requireCaughtUp(followers ...*stream) {
	tp.t.Helper()
	tp.createTimeBarrier() // Followers merge partitions by time, so the marker must be strictly newest.
	markerIDs := tp.publish(newMessage("marker"))
	for _, follower := range followers {
		require.Equal(tp.t, markerIDs, getIDs(follower.receive(1)))
		follower.requireNoUnreadFrame()
	}
}

// waitForEnd waits for the stream to end. It returns the remaining deliveries and the error, which is nil for OK.
func (s *stream) waitForEnd() ([]*pb.Delivery, error) {
	s.t.Helper()
	for {
		frame, ended := s.receiveFrameWithin(waitTimeout)
		if ended {
			if errors.Is(s.err, io.EOF) {
				return s.buffered, nil
			}
			return s.buffered, s.err
		}
		require.NotNil(s.t, frame, "the stream did not end")
		s.buffered = append(s.buffered, frame.GetDeliveries()...)
	}
}

// receiveAll requires the stream to end with OK, and returns the remaining deliveries.
func (s *stream) receiveAll() []*pb.Delivery {
	s.t.Helper()
	rest, err := s.waitForEnd()
	require.NoError(s.t, err)
	return rest
}

func (s *stream) requireEndStatus(expected expectedStatus) string {
	s.t.Helper()
	_, err := s.waitForEnd()
	return expected.requireMatch(s.t, err)
}
