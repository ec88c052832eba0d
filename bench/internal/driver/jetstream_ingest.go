package driver

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/leatmq/leat/bench/internal/load"
)

// A JetStreamPublisherFactory implements one method of publishing to JetStream. Its FlushFunc may be nil.
type JetStreamPublisherFactory func(jetstream.JetStream, load.Spec) (PublishFunc, FlushFunc)

// NewConfirmedPublisher sends a batch with PublishMsgAsync and waits for all of its confirmations. It sends
// a single message with PublishMsg.
func NewConfirmedPublisher(js jetstream.JetStream, _ load.Spec) (PublishFunc, FlushFunc) {
	return func(ctx context.Context, _, topicIndex int, batch []load.Message) (err error) {
		messages := toNATSMessages(topicIndex, batch)
		if len(messages) == 1 {
			return discardResult(js.PublishMsg(ctx, messages[0]))
		}
		futures := make([]jetstream.PubAckFuture, len(messages))
		for i, message := range messages {
			if futures[i], err = js.PublishMsgAsync(message); err != nil {
				return err
			}
		}
		for _, future := range futures {
			select {
			case <-future.Ok():
			case err := <-future.Err():
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}, nil
}

// NewAtomicPublisher sends each batch as an atomic batch, which has one confirmation.
func NewAtomicPublisher(js jetstream.JetStream, _ load.Spec) (PublishFunc, FlushFunc) {
	return func(ctx context.Context, _, topicIndex int, batch []load.Message) error {
		return discardResult(jetstreamext.PublishMsgBatch(ctx, js, toNATSMessages(topicIndex, batch)))
	}, nil
}

// NewFastPublisher keeps one fast-ingest session per publisher, and supports one stream. It waits only for
// flow control, whereas leat's publishers wait for the confirmation of each batch.
func NewFastPublisher(js jetstream.JetStream, spec load.Spec) (PublishFunc, FlushFunc) {
	sessions := make([]jetstreamext.FastPublisher, spec.PublisherCount)
	flowControl := jetstreamext.FastPublishFlowControl{
		Flow: uint16(min(500, (4<<20)/max(spec.PayloadBytes, 1))), MaxOutstandingAcks: 2,
	}
	publish := func(_ context.Context, publisherIndex, topicIndex int, batch []load.Message) (err error) {
		if sessions[publisherIndex] == nil {
			if sessions[publisherIndex], err = jetstreamext.NewFastPublisher(js, flowControl); err != nil {
				return err
			}
		}
		for _, message := range toNATSMessages(topicIndex, batch) {
			if _, err := sessions[publisherIndex].AddMsg(message); err != nil {
				return err
			}
		}
		return nil
	}
	flush := func(ctx context.Context) error {
		defer clear(sessions)
		return runConcurrently(len(sessions), func(i int) error {
			if sessions[i] == nil {
				return nil
			}
			return discardResult(sessions[i].Close(ctx))
		})
	}
	return publish, flush
}

func toNATSMessages(topicIndex int, batch []load.Message) []*nats.Msg {
	subject := formatSubject(topicIndex)
	storage := make([]nats.Msg, len(batch)) // one allocation for the batch
	messages := make([]*nats.Msg, len(batch))
	for i, source := range batch {
		message := &storage[i]
		message.Subject = subject
		message.Data = source.Data
		message.Header = source.Attributes.Header
		if source.IdempotencyKey != "" {
			message.Header = nats.Header{jetstream.MsgIDHeader: {source.IdempotencyKey}}
		}
		messages[i] = message
	}
	return messages
}
