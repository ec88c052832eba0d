// Package broadcast implements channels: it publishes on Sharded Pub/Sub, and fans the messages of one Redis
// subscription out to any number of subscribers. It imports the redis and base layers.
package broadcast

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/redis/redisconn"
)

// warningInterval is the minimum time between two warnings of one kind.
const warningInterval = time.Minute

// Options configures a Hub.
type Options struct {
	// Namespace prefixes the name of each Redis channel.
	Namespace string
	// Classic lists the names and patterns for which a classic PUBLISH reaches subscribers. Each must be valid for
	// ident.ParsePattern.
	Classic []string
	// Logger receives warnings about dropped payloads and rejected subscriptions. Nil discards them.
	Logger *slog.Logger
}

// Hub serves one broker's channels. It has no goroutine of its own: the Pub/Sub receive loops fill the subscribers'
// queues, and the subscribers empty them.
type Hub struct {
	conn    *redisconn.Conn
	options Options
	// queuedBytes is the memory of all queues, in which a shared batch counts once.
	queuedBytes atomic.Int64
	// lastSequence is the sequence number of the newest batch.
	lastSequence atomic.Uint64

	oversizedLog rate.Sometimes
	rejectionLog rate.Sometimes

	mu          sync.Mutex
	sources     map[sourceKey]*source
	subscribers map[*Subscription]struct{}
	// rejectionTimer runs checkRejections while sources is not empty.
	rejectionTimer *time.Timer
}

// New returns a Hub. Subscribe requires conn.Run to be running.
func New(conn *redisconn.Conn, options Options) *Hub {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Hub{
		conn:         conn,
		options:      options,
		oversizedLog: rate.Sometimes{Interval: warningInterval},
		rejectionLog: rate.Sometimes{Interval: warningInterval},
		sources:      map[sourceKey]*source{},
		subscribers:  map[*Subscription]struct{}{},
	}
}

// Publish broadcasts the messages of request, which must have passed validation.CheckPublish.
func (h *Hub) Publish(ctx context.Context, request *leatv1.PublishRequest) (*leatv1.PublishResponse, error) {
	name := request.GetChannel()
	directChannel, mirrorChannel := h.getRedisChannel(name), h.getRedisChannel(getMirror(name))
	for remaining := request.GetMessages(); len(remaining) > 0; {
		encoded, count := encodeEnvelope(name, remaining)
		payload := encoded
		if count == 1 && canSendRaw(remaining[0]) {
			payload = remaining[0].GetData()
		}
		err := h.conn.Publish(ctx,
			redisconn.Message{Channel: directChannel, Payload: payload},
			redisconn.Message{Channel: mirrorChannel, Payload: encoded})
		if err != nil {
			return nil, err
		}
		remaining = remaining[count:]
	}
	results := make([]*leatv1.PublishResult, len(request.GetMessages()))
	emptyResult := &leatv1.PublishResult{}
	for i := range results {
		results[i] = emptyResult
	}
	return &leatv1.PublishResponse{Results: results}, nil
}

// Subscribe opens a subscription for request, which must have passed validation.CheckSubscribe. It returns once Redis
// has confirmed, so every later publish is delivered or reported as a gap.
func (h *Hub) Subscribe(ctx context.Context, request *leatv1.SubscribeRequest) (*Subscription, error) {
	subscriber := &Subscription{
		hub:    h,
		filter: newChannelFilter(request.GetChannels()),
		asText: request.GetAsText(),
		wake:   make(chan struct{}, 1),
	}
	h.mu.Lock()
	h.subscribers[subscriber] = struct{}{}
	for _, key := range subscriber.filter.listSources(h.options.Classic) {
		subscriber.sources = append(subscriber.sources, h.attachSubscriber(key, subscriber))
	}
	h.mu.Unlock()
	for _, source := range subscriber.sources {
		if err := source.redisSubscription.WaitUntilReady(ctx); err != nil {
			subscriber.Close()
			return nil, err
		}
	}
	subscriber.mu.Lock()
	defer subscriber.mu.Unlock()
	subscriber.isAccepting = subscriber.err == nil
	return subscriber, nil
}

func (h *Hub) getRedisChannel(name string) string { return h.options.Namespace + ":" + name }
