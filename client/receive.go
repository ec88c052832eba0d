package client

import (
	"errors"
	"io"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// readStream buffers the deliveries of one stream, and sets max_messages for the next stream.
func (s *subscription) readStream(stream *stream) error {
	source := &deliverySource{stream: stream}
	err := s.receiveFrames(source)
	s.updateState(func() { s.isConnected = false })
	switch {
	case err == nil:
		err = s.waitForIdleWorker()
	case errors.Is(err, errReopenStream):
		s.updateState(func() { s.drainingSources = append(s.drainingSources, source) })
	default:
		s.dropLostDeliveries(func(d *delivery) bool { return d.source == source })
	}
	if s.hasMessageLimit {
		s.mu.Lock()
		s.request.MaxMessages = s.remainingCount
		s.mu.Unlock()
	}
	return err
}

// receiveFrames returns nil once the stream has delivered its max_messages, or else its error.
func (s *subscription) receiveFrames(source *deliverySource) error {
	var receivedCount int64
	for {
		frame, err := source.stream.receiveFrame()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case frame.GetNotice() == leatv1.Notice_NOTICE_READY:
			s.setAckTimeout(frame.GetAckTimeout().AsDuration())
			s.onReady()
			s.updateState(func() {
				s.isConnected = true
				s.lastActiveAt = time.Now()
				s.notFoundErr = nil
			})
		case frame.GetNotice() == leatv1.Notice_NOTICE_GAP:
			s.logger.Warn("leat: messages were removed before delivery to the group", "missed", frame.GetMissed())
		case len(frame.GetDeliveries()) > 0:
			s.bufferDeliveries(source, frame.GetDeliveries())
			receivedCount += int64(len(frame.GetDeliveries()))
			if s.hasMessageLimit && receivedCount >= s.request.GetMaxMessages() {
				// Wait for the broker to end the stream: cancelling it would expire its leases early.
				_, _ = source.stream.receiveFrame()
				return nil
			}
		}
	}
}

// waitForIdleWorker is called after a stream has delivered its max_messages, some of which may still
// be released from the buffer. It returns nil once MaxMessages deliveries have started, and
// errReopenStream once a worker is available for a replacement of the released ones.
func (s *subscription) waitForIdleWorker() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.hasMessageLimit && !s.isStopping {
		if len(s.buffer) == 0 && s.remainingCount <= 0 {
			return nil
		}
		if s.isSettled() && s.idleWorkerCount > 0 {
			if s.notFoundErr != nil {
				return s.notFoundErr // a new stream would recreate the deleted topic or group
			}
			return errReopenStream
		}
		s.readerCond.Wait()
	}
	return nil
}
