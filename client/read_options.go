package client

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// ReadOption is a setting for Subscribe, SubscribeBatch, Follow or Listen. An option that does not
// apply to the method makes it fail with ErrInvalid.
type ReadOption func(*readOptions)

type readOptions struct {
	request         *leatv1.SubscribeRequest
	concurrency     int
	shutdownTimeout time.Duration
	onReady         func()
}

func newReadOptions(request *leatv1.SubscribeRequest, opts []ReadOption) readOptions {
	o := readOptions{request: request, concurrency: 1, onReady: func() {}}
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Concurrency runs up to count handlers concurrently; the default is 1. Messages with the same key
// are still handled one at a time, in order. Groups only.
func Concurrency(count int) ReadOption {
	return func(o *readOptions) { o.concurrency = count }
}

// MaxInFlight limits the running and buffered deliveries of the subscription to count. By default
// the broker sends one delivery per handler, or about one second of work if that is more. A
// delivery that stays buffered for 2 s is released in either case. Groups only.
func MaxInFlight(count int32) ReadOption {
	return func(o *readOptions) { o.request.MaxInFlight = count }
}

// AckTimeout overrides the group's ack_timeout. Handlers may run longer, because the client extends
// their leases: timeout is how long an unresponsive process keeps its deliveries. Groups only.
func AckTimeout(timeout time.Duration) ReadOption {
	return func(o *readOptions) { o.request.AckTimeout = toOptionalDuration(timeout) }
}

// ShutdownTimeout cancels the contexts of the handlers that are still running timeout after the
// start of a shutdown. By default a shutdown waits for them indefinitely. Groups only.
func ShutdownTimeout(timeout time.Duration) ReadOption {
	return func(o *readOptions) { o.shutdownTimeout = timeout }
}

// SubscriberName sets the name that the admin API reports for this subscriber. Groups only.
func SubscriberName(name string) ReadOption {
	return func(o *readOptions) { o.request.SubscriberName = name }
}

// FromLatest starts a follower or a new group at the next message to be published, instead of the
// earliest retained message.
func FromLatest() ReadOption {
	return func(o *readOptions) { o.request.Start = leatv1.Start_START_LATEST }
}

// FromTime starts a follower or a new group at the first message stored at or after startTime.
func FromTime(startTime time.Time) ReadOption {
	return func(o *readOptions) { o.request.StartTime = timestamppb.New(startTime) }
}

// FromCursor resumes a follower at the Cursor of a message.
func FromCursor(cursor string) ReadOption {
	return func(o *readOptions) { o.request.StartCursor = cursor }
}

// MaxMessages stops reading, without an error, after count messages were passed to the handler or
// yielded.
func MaxMessages(count int64) ReadOption {
	return func(o *readOptions) { o.request.MaxMessages = count }
}

// IdleTimeout stops reading, without an error, after timeout without a message to process.
func IdleTimeout(timeout time.Duration) ReadOption {
	return func(o *readOptions) { o.request.IdleTimeout = toOptionalDuration(timeout) }
}

// OnReady calls callback once, when the broker has confirmed that every message published from now
// on will be delivered. No message is received until callback returns.
func OnReady(callback func()) ReadOption {
	return func(o *readOptions) { o.onReady = callback }
}
