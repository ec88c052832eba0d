package client

import (
	"context"
	"errors"
	"io"
	"iter"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Follow reads a topic's log, by default from the earliest retained message. It consumes nothing
// and creates no state in the broker. After a stream failure it resumes from its cursor. If the
// topic does not exist, it yields ErrNotFound.
//
// The iteration ends without an error when ctx is done. It continues after a GapError, and ends
// after any other error.
func (c *Client) Follow(ctx context.Context, topic string, opts ...ReadOption) iter.Seq2[*Message, error] {
	return c.iterateMessages(ctx, topic, nil, opts)
}

// Listen receives the messages that are broadcast on channels, which are names or patterns in which
// * matches any sequence of characters. It subscribes when the iteration starts: see OnReady. It
// ends like Follow, and yields a GapError after every reconnect.
func (c *Client) Listen(ctx context.Context, channels []string, opts ...ReadOption) iter.Seq2[*Message, error] {
	return c.iterateMessages(ctx, "", channels, opts)
}

func (c *Client) iterateMessages(
	ctx context.Context, topic string, channels []string, opts []ReadOption,
) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		request := &leatv1.SubscribeRequest{Topic: topic, Channels: channels}
		f := follower{readOptions: newReadOptions(request, opts), yield: yield}
		if f.concurrency != 1 || f.shutdownTimeout != 0 {
			yield(nil, newInvalidError("Concurrency and ShutdownTimeout must be unset without a group, got %d and %v: "+
				"use Subscribe", f.concurrency, f.shutdownTimeout))
			return
		}
		ctx, cancel := c.withCancelOnClose(ctx)
		defer cancel(nil)
		err := c.readWithReconnect(ctx, request, f.readStream)
		if errors.Is(context.Cause(ctx), ErrClosed) {
			err = ErrClosed
		}
		if err != nil && !f.isFinished {
			yield(nil, err)
		}
	}
}

// follower turns the frames of successive streams into one iteration.
type follower struct {
	readOptions
	yield      func(*Message, error) bool
	wasReady   bool // a stream has sent NOTICE_READY
	isFinished bool // yield must not be called again
}

func (f *follower) readStream(s *stream) error {
	defer s.close()
	for {
		frame, err := s.receiveFrame()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !f.handleNotice(frame) || !f.yieldDeliveries(s.ctx, frame) {
			f.isFinished = true
			return nil
		}
	}
}

// handleNotice handles the notice of frame, if any, and reports whether to continue.
func (f *follower) handleNotice(frame *leatv1.SubscribeResponse) bool {
	isReady := frame.GetNotice() == leatv1.Notice_NOTICE_READY
	isChannel := f.request.GetTopic() == ""
	switch {
	case isReady && !f.wasReady:
		f.wasReady = true
		f.onReady()
	case isReady && isChannel, frame.GetNotice() == leatv1.Notice_NOTICE_GAP:
		return f.yield(nil, &GapError{Missed: frame.GetMissed()})
	}
	return true
}

// yieldDeliveries yields the messages of frame, and updates the request so that the next stream
// resumes after them. It reports whether to continue.
func (f *follower) yieldDeliveries(ctx context.Context, frame *leatv1.SubscribeResponse) bool {
	deliveries := frame.GetDeliveries()
	for i, delivery := range deliveries {
		message := &Message{Cursor: f.request.GetStartCursor()}
		message.fromProto(delivery)
		if i == len(deliveries)-1 {
			message.Cursor = frame.GetCursor()
		}
		if ctx.Err() != nil {
			return true // the next receiveFrame returns the error
		}
		if !f.yield(message, nil) {
			return false
		}
	}
	if cursor := frame.GetCursor(); cursor != "" {
		f.request.Start = leatv1.Start_START_UNSPECIFIED
		f.request.StartTime = nil
		f.request.StartCursor = cursor
	}
	if f.request.GetMaxMessages() == 0 {
		return true
	}
	f.request.MaxMessages -= int64(len(deliveries))
	return f.request.GetMaxMessages() > 0
}
