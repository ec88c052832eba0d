package pubsub

import (
	"context"
	"slices"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
)

const (
	// MaxPayloadBytes is the size of the largest payload that a Listener receives.
	MaxPayloadBytes = 3 << 20
	// readyTimeout limits WaitUntilReady when its context has no deadline.
	readyTimeout = 10 * time.Second
	// readyPollInterval is how often WaitUntilReady checks for a rejection or an unreachable primary.
	readyPollInterval = 100 * time.Millisecond
)

// Listener holds the callbacks of a subscription. Each may be nil. They run on the receive loop of a connection and
// must not block. A payload may be retained, but it is shared and must not be modified.
type Listener struct {
	// Message receives each payload of a sharded channel.
	Message func(payload []byte)
	// Classic receives each payload whose channel matches a classic pattern.
	Classic func(channel string, payload []byte)
	// Oversized is called for a payload larger than MaxPayloadBytes, which is discarded without being buffered.
	Oversized func(channel string)
	// Gap is called after a subscription that may have missed messages is restored.
	Gap func()
}

// Subscription is the registration of one Listener on a channel.
type Subscription struct {
	subscriber *Subscriber
	channel    *channel
	listener   Listener
}

// Subscribe registers listener on a sharded channel. The listeners of one channel share one SSUBSCRIBE.
func (s *Subscriber) Subscribe(channel string, listener Listener) *Subscription {
	return s.addSubscription(channelKey{name: channel}, listener)
}

// SubscribeClassic registers listener on the classic channels that match a PSUBSCRIBE pattern.
func (s *Subscriber) SubscribeClassic(pattern string, listener Listener) *Subscription {
	return s.addSubscription(channelKey{name: pattern, classic: true}, listener)
}

func (s *Subscriber) addSubscription(key channelKey, listener Listener) *Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	ch := s.channels[key]
	if ch == nil {
		ch = &channel{channelKey: key, ready: make(chan struct{})}
		s.channels[key] = ch
		s.unassigned[ch] = struct{}{}
		notify(s.wakeUp)
	}
	subscription := &Subscription{subscriber: s, channel: ch, listener: listener}
	ch.subscriptions = append(ch.subscriptions, subscription)
	return subscription
}

// WaitUntilReady returns after Redis has confirmed the subscription. It returns an error while the primary of the
// channel is unreachable or rejects the subscription, which is still retried in the background.
func (s *Subscription) WaitUntilReady(ctx context.Context) error {
	startedAt := time.Now()
	for {
		s.subscriber.mu.Lock()
		ready, confirmed, rejection := s.channel.ready, s.channel.confirmed, s.channel.rejection
		s.subscriber.mu.Unlock()
		if confirmed {
			return nil
		}
		if rejection != nil {
			return rejection
		}
		node := s.subscriber.options.GetPrimary(s.channel.name)
		if err := node.CheckReachable(); err != nil {
			return err
		}
		if _, hasDeadline := ctx.Deadline(); !hasDeadline && time.Since(startedAt) > readyTimeout {
			return apierror.RedisUnavailable.Errorf("Redis at %s did not confirm the subscription within %v: "+
				"retry later", node.Addr(), readyTimeout)
		}
		select {
		case <-ready:
		case <-time.After(readyPollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// IsRejected reports whether Redis has rejected the subscription since it last confirmed it.
func (s *Subscription) IsRejected() bool {
	s.subscriber.mu.Lock()
	defer s.subscriber.mu.Unlock()
	return s.channel.rejection != nil
}

// Close ends the subscription. A callback of its Listener may still be running when Close returns.
func (s *Subscription) Close() {
	subscriber, ch := s.subscriber, s.channel
	subscriber.mu.Lock()
	defer subscriber.mu.Unlock()
	index := slices.Index(ch.subscriptions, s)
	if index < 0 {
		return
	}
	ch.subscriptions = slices.Concat(ch.subscriptions[:index], ch.subscriptions[index+1:])
	if len(ch.subscriptions) == 0 {
		ch.unsubscribe()
		delete(subscriber.channels, ch.channelKey)
		delete(subscriber.unassigned, ch)
	}
}

func notifyGap(subscriptions []*Subscription) {
	for _, subscription := range subscriptions {
		if subscription.listener.Gap != nil {
			subscription.listener.Gap()
		}
	}
}
