package client

import (
	"context"
)

// Result is the result of publishing one message.
type Result struct {
	// ID is the message's permanent id. For a duplicate it is the id of the original.
	ID string
	// Duplicate reports that the message was not stored because its IdempotencyKey was already used.
	Duplicate bool
}

// Publish stores a message in a topic, and returns once the broker has confirmed it. Concurrent
// publishes are batched, and retried idempotently while the broker is unavailable.
//
// After ErrUnavailable or an error of ctx, the message may or may not be stored. The same applies
// to ErrFull on a topic with keys and several partitions, where the broker may have stored part of
// a batch.
func (c *Client) Publish(ctx context.Context, topic string, message Message) (Result, error) {
	handle, err := c.publisher.publishAndWait(ctx, destination{topic: topic}, []Message{message})
	if err != nil {
		return Result{}, err
	}
	return handle.getResult(0, message.IdempotencyKey != ""), nil
}

// PublishBatch is like Publish for up to 10,000 messages and 16 MiB, which are sent in one request:
// if one is invalid none is stored, and those of one partition are stored atomically. The results
// have the order of messages.
func (c *Client) PublishBatch(ctx context.Context, topic string, messages []Message) ([]Result, error) {
	if len(messages) == 0 {
		return nil, nil
	}
	handle, err := c.publisher.publishAndWait(ctx, destination{topic: topic}, messages)
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(messages))
	for i := range messages {
		results[i] = handle.getResult(i, messages[i].IdempotencyKey != "")
	}
	return results, nil
}

// PublishAsync is like Publish, but does not wait for the confirmation. It copies message, and blocks
// only while the publish buffer is full; ctx applies only to that wait. Messages are stored in call
// order, and a failed message does not stop later ones. The Receipt provides the result of this
// publish; Flush and Close return the first error of all.
func (c *Client) PublishAsync(ctx context.Context, topic string, message Message) Receipt {
	handle, err := c.publisher.enqueueMessages(ctx, destination{topic: topic}, []Message{message}, true)
	return Receipt{handle: handle, enqueueErr: err, hasIdempotencyKey: message.IdempotencyKey != ""}
}

// Receipt is the future result of one PublishAsync.
type Receipt struct {
	handle            itemHandle
	enqueueErr        error
	hasIdempotencyKey bool
}

// Wait returns the result of the publish. Cancelling ctx ends the wait, not the publish.
func (r Receipt) Wait(ctx context.Context) (Result, error) {
	if r.enqueueErr != nil {
		return Result{}, r.enqueueErr
	}
	if !r.handle.batch.waitUntilDone(ctx) {
		return Result{}, ctx.Err()
	}
	if err := r.handle.getError(); err != nil {
		return Result{}, err
	}
	return r.handle.getResult(0, r.hasIdempotencyKey), nil
}

// Flush waits for all earlier publishes, and returns the first error of a PublishAsync since the
// last Flush.
func (c *Client) Flush(ctx context.Context) error {
	return c.publisher.flush(ctx)
}

// Broadcast sends messages to the current listeners of a channel. Nothing is stored or deduplicated,
// so a request that may have reached the broker is not retried.
func (c *Client) Broadcast(ctx context.Context, channel string, messages ...Message) error {
	if len(messages) == 0 {
		return nil
	}
	_, err := c.publisher.publishAndWait(ctx, destination{channel: channel}, messages)
	return err
}
