package client

import (
	"context"
	"errors"
	"strings"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Handler processes one message. Returning nil acks it. An error or a panic is a failed attempt,
// which is retried after the group's backoff; RetryAfter, Reject and Release select other actions.
//
// A message may be delivered more than once, so a handler should be idempotent. ctx is cancelled
// with the cause ErrDeliveryLost if the broker may have redelivered the message to another
// subscriber. ctx carries the publisher's trace context, and must not be used after the handler
// returns.
type Handler func(ctx context.Context, message *Message) error

// BatchHandler is a Handler for several messages; its result settles all of them. It may retain the
// messages, but not the slice.
type BatchHandler func(ctx context.Context, messages []*Message) error

// RetryAfter returns a handler result that counts a failed attempt, and redelivers the message after
// delay instead of the group's backoff.
func RetryAfter(delay time.Duration, cause error) error {
	params := nackParams{action: leatv1.NackAction_NACK_ACTION_RETRY, hasDelay: true, delay: max(delay, 0)}
	return &nackError{params: params, cause: cause}
}

// Reject returns a handler result that makes the message a dead letter immediately.
func Reject(cause error) error {
	return &nackError{params: nackParams{action: leatv1.NackAction_NACK_ACTION_REJECT}, cause: cause}
}

// Release returns a handler result that requeues the message without counting an attempt. It is
// redelivered immediately, possibly to the same subscriber.
func Release() error {
	return &nackError{params: releaseParams}
}

// nackParams is a NackRequest without its tokens. Deliveries with equal nackParams share an RPC.
type nackParams struct {
	action   leatv1.NackAction
	hasDelay bool
	delay    time.Duration
	reason   string
}

var releaseParams = nackParams{action: leatv1.NackAction_NACK_ACTION_RELEASE}

// nackError is a handler error that selects its nackParams.
type nackError struct {
	params nackParams
	cause  error
}

func (e *nackError) Error() string {
	if e.cause == nil {
		return "the handler requested " + e.params.action.String()
	}
	return e.cause.Error()
}

func (e *nackError) Unwrap() error { return e.cause }

// maxReasonBytes is the length to which the broker truncates NackRequest.reason.
const maxReasonBytes = 4 << 10

// getNackParams returns the nack for a handler's error. If wasCancelled is true, an error other than
// a nackError is not a failure of the message, and releases it.
func getNackParams(err error, wasCancelled bool) nackParams {
	params := nackParams{action: leatv1.NackAction_NACK_ACTION_RETRY}
	if nackErr, ok := errors.AsType[*nackError](err); ok {
		params = nackErr.params
	} else if wasCancelled {
		params = releaseParams
	}
	if params != releaseParams {
		reason := err.Error()
		params.reason = strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "\uFFFD")
	}
	return params
}
