package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/redis/pubsub"
)

// EventKind identifies a change. The values that functions emit are part of the protocol between brokers.
type EventKind string

// The event kinds.
const (
	// LogChanged reports that a partition has new entries or delayed messages, or was deleted.
	LogChanged EventKind = "log"
	// EntriesLost reports that entries were removed which groups may have pending.
	EntriesLost EventKind = "lost"
	// GroupReady reports that a group has messages to lease, or an earlier time to wake at.
	GroupReady EventKind = "ready"
	// GroupReset reports that a group's consumers and leases were deleted.
	GroupReset EventKind = "reset"
	// Settled reports that a consumer has fewer messages in flight.
	Settled EventKind = "settled"
	// RecordChanged reports that the record of a topic or group was created or changed.
	RecordChanged EventKind = "record"
	// RecordRemoved reports that the deletion of a topic or group is complete.
	RecordRemoved EventKind = "removed"
	// SourcesChanged reports that a topic's source list was set, changed or removed.
	SourcesChanged EventKind = "sources"
	// EventsLost reports that events may have been lost, and that Redis may have lost writes.
	EventsLost EventKind = "missed"
	// BrokersChanged reports that a broker has died, or that the others may not have known of this one.
	BrokersChanged EventKind = "brokers"

	brokerJoined EventKind = "joined"
)

// Event is one change.
type Event struct {
	Kind EventKind
	// Name is the group or the record. For LogChanged it is the highest priority written to, if that is known.
	Name string

	// The remaining fields are set for Settled.
	ConsumerID string
	// Generation and SettledCount are those of the consumer's ConsumerCounts.
	Generation, SettledCount int64
	// RemovedCount is the number of messages that left the consumer, and ProcessedCount how many of them it processed.
	RemovedCount, ProcessedCount int64
	// FirstSerial is that of the earliest lease that the consumer settled itself, or 0.
	FirstSerial int64
}

func parseEvent(line string) Event {
	readWord := func() (word string) {
		word, line, _ = strings.Cut(line, " ")
		return word
	}
	e := Event{Kind: EventKind(readWord()), Name: readWord(), ConsumerID: readWord()}
	if e.Kind == Settled {
		var isIsolated int64
		fields := [...]*int64{
			&e.Generation, &e.SettledCount, &isIsolated, &e.RemovedCount, &e.ProcessedCount, &e.FirstSerial,
		}
		for _, field := range fields {
			*field, _ = strconv.ParseInt(readWord(), 10, 64)
		}
	}
	return e
}

// eventBus has an eventChannel for each watched keyspace.
type eventBus struct {
	mu       sync.RWMutex
	channels map[string]*eventChannel
}

type eventChannel struct {
	subscription *pubsub.Subscription
	// watches is copied on write, so that its handlers can be called without the lock.
	watches []*Watch
}

func (c *eventChannel) isRejected() bool { return c.subscription.IsRejected() }

func (b *eventBus) getWatches(keys *keyspace) []*Watch {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if channel := b.channels[keys.prefix]; channel != nil {
		return channel.watches
	}
	return nil
}

// emit passes events, one to a line, to the watches of a keyspace.
func (b *eventBus) emit(keys *keyspace, events string) {
	if events == "" {
		return
	}
	watches := b.getWatches(keys)
	if len(watches) == 0 {
		return
	}
	for line := range strings.SplitSeq(events, "\n") {
		event := parseEvent(line)
		for _, w := range watches {
			w.handleEvent(event)
		}
	}
}

// broadcast passes an event to the watches of the channels that match.
func (b *eventBus) broadcast(matches func(*eventChannel) bool, kind EventKind) {
	var watches []*Watch
	b.mu.RLock()
	for _, channel := range b.channels {
		if matches(channel) {
			watches = append(watches, channel.watches...)
		}
	}
	b.mu.RUnlock()
	for _, w := range watches {
		w.handleEvent(Event{Kind: kind})
	}
}

// Watch is a subscription to the events of a partition or of the catalog.
type Watch struct {
	bus         *eventBus
	prefix      string
	channel     *eventChannel
	handleEvent func(Event)
}

// Watch calls handleEvent for the events that any broker causes in a partition. handleEvent must not block.
func (s *Store) Watch(p *Partition, handleEvent func(Event)) *Watch {
	return s.addWatch(&p.keyspace, handleEvent)
}

// WatchCatalog is Watch for the records of topics and groups.
func (s *Store) WatchCatalog(handleEvent func(Event)) *Watch {
	return s.addWatch(&s.catalog, handleEvent)
}

func (s *Store) addWatch(keys *keyspace, handleEvent func(Event)) *Watch {
	s.events.mu.Lock()
	defer s.events.mu.Unlock()
	channel := s.events.channels[keys.prefix]
	if channel == nil {
		channel = &eventChannel{subscription: s.conn.Listen(keys.prefix+eventChannelSuffix, pubsub.Listener{
			Message: func(payload []byte) {
				// This broker's own events have come with the function's reply.
				if origin, events, _ := strings.Cut(string(payload), "\n"); origin != s.BrokerID {
					s.events.emit(keys, events)
				}
			},
			Gap: func() { s.events.emit(keys, string(EventsLost)) },
		})}
		s.events.channels[keys.prefix] = channel
	}
	w := &Watch{bus: &s.events, prefix: keys.prefix, channel: channel, handleEvent: handleEvent}
	channel.watches = append(slices.Clip(channel.watches), w)
	return w
}

// WaitUntilReady returns once events reach the watch. Redis 8 rejects subscriptions past maxmemory but must still be
// drained, so in that case it returns nil, and the watch receives EventsLost at each heartbeat.
func (w *Watch) WaitUntilReady(ctx context.Context) error {
	if err := w.channel.subscription.WaitUntilReady(ctx); !errors.Is(err, apierror.RedisFull) {
		return err
	}
	return nil
}

// Close ends the watch. A call of its handler may still be in progress.
func (w *Watch) Close() {
	w.bus.mu.Lock()
	w.channel.watches = slices.DeleteFunc(slices.Clone(w.channel.watches),
		func(other *Watch) bool { return other == w })
	wasLast := len(w.channel.watches) == 0
	if wasLast {
		delete(w.bus.channels, w.prefix)
	}
	w.bus.mu.Unlock()
	if wasLast {
		w.channel.subscription.Close()
	}
}
