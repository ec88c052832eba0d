package broadcast

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/redis/pubsub"
)

// source is one Redis subscription and the subscribers that share it.
type source struct {
	sourceKey
	hub               *Hub
	redisSubscription *pubsub.Subscription
	// subscribers is only appended to or replaced, with hub.mu held, so it can be read without a lock.
	subscribers atomic.Pointer[[]*Subscription]
}

// attachSubscriber adds subscriber to the source of key, which it creates if necessary. h.mu must be held.
func (h *Hub) attachSubscriber(key sourceKey, subscriber *Subscription) *source {
	s := h.sources[key]
	if s == nil {
		s = h.openSource(key)
		h.sources[key] = s
		if len(h.sources) == 1 {
			h.resetRejectionTimer()
		}
	}
	s.subscribers.Store(new(append(*s.subscribers.Load(), subscriber)))
	return s
}

func (h *Hub) openSource(key sourceKey) *source {
	s := &source{sourceKey: key, hub: h}
	s.subscribers.Store(new([]*Subscription))
	listener := pubsub.Listener{
		Message:   s.handleMessage,
		Classic:   s.handleClassicMessage,
		Oversized: s.handleOversized,
		Gap:       s.handleGap,
	}
	if key.route == routeClassic {
		s.redisSubscription = h.conn.ListenClassic(key.name, listener)
	} else {
		s.redisSubscription = h.conn.Listen(h.getRedisChannel(key.name), listener)
	}
	return s
}

// detachSubscriber removes subscriber from s, and closes s if it was the last. h.mu must be held.
func (h *Hub) detachSubscriber(s *source, subscriber *Subscription) {
	subscribers := *s.subscribers.Load()
	index := slices.Index(subscribers, subscriber)
	subscribers = slices.Concat(subscribers[:index], subscribers[index+1:])
	s.subscribers.Store(&subscribers)
	if len(subscribers) > 0 {
		return
	}
	s.redisSubscription.Close()
	delete(h.sources, s.sourceKey)
	if len(h.sources) == 0 {
		h.resetRejectionTimer()
	}
}

func (s *source) handleMessage(payload []byte) {
	e, isEnvelope := decodeEnvelope(payload)
	switch {
	case isEnvelope && s.route == routeDirect:
		s.fanOut(s.name, func() *batch { return e.decodeBatch(s.name) })
	case isEnvelope:
		s.fanOut(e.channel, func() *batch { return e.decodeBatch(e.channel) })
	case s.route == routeDirect:
		s.fanOutRaw(s.name, payload)
	}
}

func (s *source) handleClassicMessage(channel string, payload []byte) {
	if s.isFirstMatch(channel) {
		// A classic channel's name may be any bytes, but Delivery.channel must be UTF-8.
		s.fanOutRaw(strings.ToValidUTF8(channel, "\uFFFD"), payload)
	}
}

// isFirstMatch reports whether s is the first classic pattern that matches channel. Redis sends one copy of a message
// for each matching pattern, and only that one is delivered.
func (s *source) isFirstMatch(channel string) bool {
	pattern, _ := findFirstMatch(s.hub.options.Classic, channel)
	return pattern == s.name
}

func (s *source) handleOversized(channel string) {
	if s.route == routeDirect {
		s.dropOversized(s.name)
	} else if s.route == routeClassic && s.isFirstMatch(channel) {
		s.dropOversized(channel)
	}
}

func (s *source) handleGap() {
	for _, subscriber := range *s.subscribers.Load() {
		subscriber.enqueue(gapOfUnknownSize)
	}
}

func (s *source) fanOutRaw(channel string, payload []byte) {
	if len(payload) > limits.MaxMessageBytes || len(channel) > limits.MaxKeyBytes {
		s.dropOversized(channel)
		return
	}
	s.fanOut(channel, func() *batch { return newRawBatch(channel, payload) })
}

func (s *source) dropOversized(channel string) {
	s.hub.oversizedLog.Do(func() {
		s.hub.options.Logger.Warn("dropped an oversized broadcast from an external Redis client",
			"subscription", s.name, "max_payload_bytes", limits.MaxMessageBytes)
	})
	s.fanOut(channel, func() *batch { return gapOfOne })
}

// fanOut enqueues a batch for each subscriber that accepts channel. It calls decode once, and only if there is one.
func (s *source) fanOut(channel string, decode func() *batch) {
	var b *batch
	for _, subscriber := range *s.subscribers.Load() {
		if !subscriber.filter.accepts(s.route, channel) {
			continue
		}
		if b == nil {
			b = decode()
			if !b.isGap() {
				b.sequence = s.hub.lastSequence.Add(1)
			}
		}
		subscriber.enqueue(b)
	}
	s.hub.enforceMemoryLimit()
}
