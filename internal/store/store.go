// Package store keeps the broker's state in Redis. Each state change is one function of the Redis Function library in
// lua/, and each function has one method here. It imports redis and base.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/redis/redisconn"
)

// ErrStale reports that Redis has no state with the caller's uid for a partition or a group: it was deleted, lost or
// not yet opened. Nothing was written.
var ErrStale = errors.New("the partition or group does not exist in Redis")

// Store is one broker's access to one namespace.
type Store struct {
	conn      *redisconn.Conn
	log       *slog.Logger
	namespace string
	catalog   keyspace
	// BrokerID is new at each start.
	BrokerID string

	// clockSkewMs is Redis's clock minus this machine's.
	clockSkewMs atomic.Int64
	brokers     brokerRegistry
	events      eventBus
	contents    contentCache
	// cacheTag is the top byte of the salts of the packs that this broker cached when it wrote them. It is never 0.
	cacheTag uint8
	// blockingReads has an element for each blocking command in progress.
	blockingReads chan struct{}
}

// Open loads the function library and registers this broker. It rejects a namespace of a newer storage format.
func Open(ctx context.Context, conn *redisconn.Conn, namespace string, log *slog.Logger) (*Store, error) {
	if err := conn.LoadLibrary(ctx, library); err != nil {
		return nil, err
	}
	s := &Store{
		conn:          conn,
		log:           log,
		namespace:     namespace,
		catalog:       newCatalogKeyspace(namespace),
		BrokerID:      newBrokerID(),
		contents:      newContentCache(),
		cacheTag:      1 + uint8(rand.N(255)),
		blockingReads: make(chan struct{}, redisconn.BlockingReads),
	}
	s.events.channels = map[string]*eventChannel{}
	return s, s.sendHeartbeat(ctx)
}

// NewID returns 8 random characters, none of which is special in a glob pattern.
func NewID() string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	var id [8]byte
	bits := rand.Uint64()
	for i := range id {
		id[i] = alphabet[bits&63]
		bits >>= 6
	}
	return string(id[:])
}

// newNonce never returns 0, which means none.
func newNonce() uint32 { return rand.Uint32() | 1 }

// Now estimates Redis's clock, in milliseconds.
func (s *Store) Now() int64 { return time.Now().UnixMilli() + s.clockSkewMs.Load() }

// call runs a function, and passes its events to this broker's watches.
func (s *Store) call(ctx context.Context, keys *keyspace, function *redisconn.Function, args ...any) (reply, error) {
	r, events, err := s.callWithoutEvents(ctx, keys, function, args...)
	s.events.emit(keys, events)
	return r, err
}

// callWithoutEvents returns the events for the caller to emit.
func (s *Store) callWithoutEvents(
	ctx context.Context, keys *keyspace, function *redisconn.Function, args ...any,
) (r reply, events string, err error) {
	result, err := s.conn.Call(ctx, function, keys.declaredKeys, args...)
	if err != nil {
		return reply{}, "", fmt.Errorf("function %s: %w", function.Name(), err)
	}
	items, _ := result.([]any) // any other type fails the next read
	r = reply{items: items, call: &callResult{functionName: function.Name()}}
	switch r.readText() {
	case "stale":
		return reply{}, "", ErrStale
	case "newer":
		return reply{}, "", apierror.NewerFormat.Errorf(
			"namespace %q has data of a newer format than this broker supports: upgrade leat", s.namespace)
	}
	events = r.readText()
	r.call.now = r.readNumber()
	return r, events, r.getError()
}

// newPartitionArgs returns the leading arguments of a partition function, with capacity for extraCount more.
func (s *Store) newPartitionArgs(p *Partition, extraCount int) []any {
	origin := &s.BrokerID
	if s.brokers.isOnlyBroker.Load() {
		origin = &noOrigin
	}
	// Boxing a pointer does not allocate.
	return append(make([]any, 0, 4+extraCount), origin, &p.uid)
}

var noOrigin = ""

func (s *Store) newGroupArgs(g *Group, extraCount int) []any {
	return append(s.newPartitionArgs(g.Partition, extraCount), &g.Name, &g.uid)
}

func (s *Store) callOnPartition(
	ctx context.Context, p *Partition, function *redisconn.Function, args ...any,
) (reply, error) {
	return s.call(ctx, &p.keyspace, function, append(s.newPartitionArgs(p, len(args)), args...)...)
}

func (s *Store) callOnGroup(ctx context.Context, g *Group, function *redisconn.Function, args ...any) (reply, error) {
	return s.call(ctx, &g.keyspace, function, append(s.newGroupArgs(g, len(args)), args...)...)
}

func ignoreStale(err error) error {
	if errors.Is(err, ErrStale) {
		return nil
	}
	return err
}
