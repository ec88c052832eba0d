package store

import (
	"context"
	"strings"
	"time"

	"github.com/leatmq/leat/internal/base/limits"
)

var (
	registerConsumerFunction   = newFunction("register_consumer", idempotent)
	unregisterConsumerFunction = newFunction("unregister_consumer", idempotent)
	renewLeasesFunction        = newFunction("renew_leases", idempotent)
	listStreamsFunction        = newFunction("list_streams", readOnly)
)

const (
	// KeepLeaseDeadlines is the grace period of a consumer whose deliveries keep their full ack timeout.
	KeepLeaseDeadlines = -time.Millisecond
	// MaxSerial is the sent serial of a consumer that may have been sent all its leases.
	MaxSerial = 1 << 53

	firstCursor = "0"
)

// Consumer is a Subscribe stream or a Pull call.
type Consumer struct {
	ID, Name string
	// IsStream reports that its leases expire if its broker dies.
	IsStream   bool
	AckTimeout time.Duration
}

func (s *Store) appendConsumerArgs(args []any, c *Consumer) []any {
	brokerID := &noOrigin
	if c.IsStream {
		brokerID = &s.BrokerID
	}
	return append(args, &c.ID, brokerID, &c.Name)
}

// ConsumerCounts is a consumer's record in one partition.
type ConsumerCounts struct {
	// Generation distinguishes the record from an earlier one of the same consumer. It is 0 if there is no record.
	Generation                int64
	LeasedCount, SettledCount int64
	// IsIsolated reports that the consumer's one delivery is a poison candidate.
	IsIsolated bool
}

func (r *reply) readConsumerCounts() ConsumerCounts {
	list := r.readList()
	if !list.hasMore() {
		return ConsumerCounts{}
	}
	return ConsumerCounts{list.readNumber(), list.readNumber(), list.readNumber(), list.readBool()}
}

// RegisterConsumer registers a consumer, and releases its leases after receivedSerial, which never reached the broker.
// It releases all of them if the record of this generation has settled fewer than settledCount, because a failover has
// then undone settlements.
func (s *Store) RegisterConsumer(
	ctx context.Context, g *Group, c Consumer, receivedSerial uint64, generation, settledCount int64,
) (ConsumerCounts, error) {
	for cursor := firstCursor; ; {
		args := s.appendConsumerArgs(nil, &c)
		args = append(args, limits.ToMillis(c.AckTimeout), receivedSerial, generation, settledCount, cursor)
		r, err := s.callOnGroup(ctx, g, registerConsumerFunction, args...)
		if err != nil {
			return ConsumerCounts{}, err
		}
		cursor = r.readText()
		receivedSerial = uint64(r.readNumber())
		if counts := r.readConsumerCounts(); cursor == firstCursor || r.getError() != nil {
			return counts, r.getError()
		}
	}
}

// UnregisterConsumer ends a consumer. Its leases after sentSerial are released, and the others expire as in a crash
// once gracePeriod has passed.
func (s *Store) UnregisterConsumer(
	ctx context.Context, g *Group, consumerID string, gracePeriod time.Duration, sentSerial uint64,
) error {
	for cursor := firstCursor; ; {
		r, err := s.callOnGroup(ctx, g, unregisterConsumerFunction,
			consumerID, gracePeriod.Milliseconds(), sentSerial, cursor)
		if err != nil {
			return ignoreStale(err)
		}
		if cursor = r.readText(); cursor == firstCursor || r.getError() != nil {
			return r.getError()
		}
	}
}

// RenewLeases restarts the ack timeout of a consumer's leases after one with serial, settled in another partition.
func (s *Store) RenewLeases(ctx context.Context, g *Group, consumerID string, serial int64) error {
	_, err := s.callOnGroup(ctx, g, renewLeasesFunction, consumerID, serial)
	return err
}

// Stream is an open stream, as one partition knows it.
type Stream struct {
	BrokerID, Name string
	InFlightCount  int64
}

// ListStreams returns a group's open streams by consumer id: those of live brokers, and those of dead ones.
func (s *Store) ListStreams(ctx context.Context, g *Group) (live, dead map[string]Stream, err error) {
	live, dead = map[string]Stream{}, map[string]Stream{}
	isDeadByBroker := map[string]bool{}
	for cursor := firstCursor; ; {
		r, err := s.callOnGroup(ctx, g, listStreamsFunction, cursor)
		if err != nil {
			return nil, nil, err
		}
		cursor = r.readText()
		for list := r.readList(); list.hasMore(); {
			item := list.readList()
			consumerID := item.readText()
			brokerID, name, _ := strings.Cut(item.readText(), " ")
			if _, isKnown := isDeadByBroker[brokerID]; !isKnown {
				if isDeadByBroker[brokerID], err = s.IsBrokerDead(ctx, brokerID); err != nil {
					return nil, nil, err
				}
			}
			streams := live
			if isDeadByBroker[brokerID] {
				streams = dead
			}
			streams[consumerID] = Stream{BrokerID: brokerID, Name: name, InFlightCount: item.readNumber()}
		}
		if cursor == firstCursor || r.getError() != nil {
			return live, dead, r.getError()
		}
	}
}
