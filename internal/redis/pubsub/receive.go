package pubsub

import (
	"fmt"

	"github.com/leatmq/leat/internal/base/apierror"
)

// handlePush processes one reply or message. An error closes the connection.
func (c *connection) handlePush(reply push) error {
	switch {
	case reply.kind == "smessage" || reply.kind == "pmessage":
		c.deliverMessage(reply)
		return nil
	case reply.kind == "pong" || reply.kind == "PONG":
		return nil
	case reply.errorCode == "MISCONF":
		return nil // After a disk error Redis rejects PING, but no subscribe command.
	}
	confirmed, gapRecipients, err := c.matchReply(reply)
	if confirmed == nil {
		return err
	}
	// Gap is called first, so that no gap from before WaitUntilReady is reported after it.
	notifyGap(gapRecipients)
	c.subscriber.mu.Lock()
	defer c.subscriber.mu.Unlock()
	if ch := confirmed.channel; ch.subscribeRequest == confirmed {
		ch.confirmed = true
		close(ch.ready)
	}
	return nil
}

// matchReply pairs reply with the oldest pending request. If it confirms a subscription, matchReply returns the
// request and the subscriptions that need a Gap call.
func (c *connection) matchReply(reply push) (confirmed *request, gapRecipients []*Subscription, err error) {
	s := c.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(c.pending) == 0 || !c.pending[0].matches(reply) {
		if reply.kind != "sunsubscribe" {
			return nil, nil, fmt.Errorf("reply of kind %.40q matches no pending command (error code %.40q)",
				reply.kind, reply.errorCode)
		}
		c.handleSlotMigration(channelKey{name: reply.subscription})
		return nil, nil, nil
	}

	r := c.pending[0]
	c.pending[0] = nil
	c.pending = c.pending[1:]
	ch := r.channel
	if ch.subscribeRequest != r {
		return nil, nil, nil // an unsubscribe command, or a superseded subscribe command
	}
	if reply.kind == errorKind {
		c.handleRejection(ch, reply)
		return nil, nil, nil
	}
	c.subscribed[ch.channelKey] = ch
	if ch.gapPending {
		gapRecipients = ch.subscriptions
	}
	ch.gapPending = false
	ch.rejection = nil
	return r, gapRecipients, nil
}

func (r *request) matches(reply push) bool {
	return reply.kind == errorKind || (reply.kind == r.command && reply.subscription == r.channel.name)
}

// handleSlotMigration handles an unsolicited sunsubscribe: the slot of the channel has left the node.
func (c *connection) handleSlotMigration(key channelKey) {
	if ch := c.subscribed[key]; ch != nil && ch.isAssignedTo(c) {
		c.subscriber.unassign(ch)
	}
	delete(c.subscribed, key)
	c.node.RequestHealthCheck()
}

// handleRejection schedules a retry. NOPERM and OOM need an operator, so WaitUntilReady reports them. Other errors,
// such as MOVED, end with the next topology refresh.
func (c *connection) handleRejection(ch *channel, reply push) {
	wasRejected := ch.rejection != nil
	switch reply.errorCode {
	case "NOPERM":
		ch.rejection = apierror.Internal.Errorf("the Redis user of the broker lacks a permission (%s): "+
			"grant the ACL in docs/redis.md", reply.errorMessage)
	case "OOM":
		ch.rejection = apierror.RedisFull.Errorf("Redis at %s is past its maxmemory and rejects new subscriptions: "+
			"consume the backlog, purge a topic, or raise maxmemory", c.node.Addr())
	default:
		c.node.RequestHealthCheck()
	}
	if !wasRejected && ch.rejection != nil {
		c.subscriber.options.Logger.Warn("Redis rejected a subscription; retrying",
			"channel", ch.name, "error", ch.rejection)
	}
	c.subscriber.unassign(ch)
}

func (c *connection) deliverMessage(message push) {
	classic := message.kind == "pmessage"
	c.subscriber.mu.Lock()
	ch := c.subscribed[channelKey{message.subscription, classic}]
	if ch == nil {
		c.subscriber.mu.Unlock()
		return
	}
	subscriptions := ch.subscriptions
	fromOldPrimary := !ch.isAssignedTo(c)
	gapPending := ch.gapPending
	c.subscriber.mu.Unlock()

	if fromOldPrimary {
		// The message may be out of order or a duplicate, so it is reported as a gap.
		if !gapPending {
			notifyGap(subscriptions)
		}
		return
	}
	for _, subscription := range subscriptions {
		switch listener := &subscription.listener; {
		case message.oversized:
			if listener.Oversized != nil {
				listener.Oversized(message.channel)
			}
		case classic && listener.Classic != nil:
			listener.Classic(message.channel, message.payload)
		case !classic && listener.Message != nil:
			listener.Message(message.payload)
		}
	}
}
