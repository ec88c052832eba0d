// Package load runs publishers and workers against brokers through the generated gRPC stubs, and
// records their operations for historycheck. It imports only gen and historycheck.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/historycheck"
)

// Config describes a load. Only Addrs is required.
type Config struct {
	// Addrs lists the brokers, or proxies to them. Each call picks one at random.
	Addrs []string
	// Topic must not exist yet. Default: "load".
	Topic string
	// Partitions is the topic's partition count. Default: the broker's default.
	Partitions int32
	// Groups names the groups. Default: two groups.
	Groups []string
	// Mixed adds keys, priorities, delays, Cancel, idempotent retries, Nacks, dead letters and
	// redrives to plain publishing and acknowledging.
	Mixed bool
	// AllKeyed gives every message an ordering key.
	AllKeyed bool
	// Rate is the number of messages published per second. Default: 2,000.
	Rate int
	// BatchSize is the number of messages in a publish call. Default: 50.
	BatchSize int
	// MaxBacklog pauses the publishers while a group has more ready messages, which bounds the time
	// to drain on a slow machine. Default: five times Rate.
	MaxBacklog int64
	// PublisherCount is the number of publishers. Default: 4. A negative value means none.
	PublisherCount int
	// WorkerCount is the number of workers in each group. Default: 2. A negative value means none.
	WorkerCount int
	// ProcessingTime is how long a worker waits before it settles a frame.
	ProcessingTime time.Duration
	// AckTimeout is the groups' ack_timeout. Default: 20 s.
	AckTimeout time.Duration
	// Seed seeds the choice of messages and of worker actions.
	Seed uint64
	// ListRedisKeys, if set, makes Finish delete the topic and report the keys that remain and did
	// not exist before Start.
	ListRedisKeys func() ([]string, error)
}

func (c *Config) applyDefaults() {
	c.Topic = cmp.Or(c.Topic, "load")
	c.Rate = cmp.Or(c.Rate, 2000)
	c.BatchSize = cmp.Or(c.BatchSize, 50)
	c.MaxBacklog = cmp.Or(c.MaxBacklog, 5*int64(c.Rate))
	c.PublisherCount = cmp.Or(c.PublisherCount, 4)
	c.WorkerCount = cmp.Or(c.WorkerCount, 2)
	c.AckTimeout = cmp.Or(c.AckTimeout, 20*time.Second)
	if c.Groups == nil {
		c.Groups = []string{"first", "second"}
	}
}

// Load is a running load.
type Load struct {
	// History also accepts the observations of workers that the test runs itself.
	History *historycheck.History

	config           Config
	clients          *clientPool
	partitionCount   int32
	initialRedisKeys []string
	rateLimiter      *rate.Limiter
	backlogExceeded  atomic.Bool

	publishers, workers goroutineGroup
}

// Start creates the topic and its groups, and starts the publishers and workers. They continue
// through any broker failure until Finish or Stop.
func Start(ctx context.Context, config Config) (*Load, error) {
	config.applyDefaults()
	clients, err := newClientPool(config.Addrs)
	if err != nil {
		return nil, err
	}
	l := &Load{
		History:     historycheck.New(config.Groups...),
		config:      config,
		clients:     clients,
		rateLimiter: rate.NewLimiter(rate.Limit(config.Rate), 4*config.BatchSize),
	}
	if err := l.createTopicAndGroups(ctx); err != nil {
		clients.close()
		return nil, fmt.Errorf("create topic %s: %w", config.Topic, err)
	}

	publisherCtx := l.publishers.newContext(ctx)
	for i := range config.PublisherCount {
		p := &publisher{Load: l, random: rand.New(rand.NewPCG(config.Seed, uint64(i)))}
		l.publishers.Go(func() { p.run(publisherCtx) })
	}
	l.publishers.Go(func() { l.runOperator(publisherCtx) })

	workerCtx := l.workers.newContext(ctx)
	for groupIndex := range config.Groups {
		for i := range config.WorkerCount {
			l.workers.Go(func() { l.NewWorker(groupIndex, i).runWithClients(workerCtx, clients, l.History.Observe) })
		}
	}
	return l, nil
}

func (l *Load) createTopicAndGroups(ctx context.Context) (err error) {
	if l.config.ListRedisKeys != nil {
		l.initialRedisKeys, err = l.config.ListRedisKeys()
		if err != nil {
			return err
		}
	}
	// The deduplication window must be longer than a publisher's retries.
	topicConfig := &leatv1.TopicConfig{DedupWindow: durationpb.New(3 * retryTimeout)}
	if l.config.Partitions != 0 {
		topicConfig.Partitions = &l.config.Partitions
	}
	response, err := l.clients.callWithRetry(ctx, stubs.ConfigureTopic,
		&leatv1.ConfigureTopicRequest{Topic: l.config.Topic, Config: topicConfig})
	if err != nil {
		return err
	}
	l.partitionCount = response.GetTopic().GetConfig().GetPartitions()
	for _, group := range l.config.Groups {
		_, err := l.clients.callWithRetry(ctx, stubs.ConfigureGroup, &leatv1.ConfigureGroupRequest{
			Topic: l.config.Topic,
			Group: group,
			Config: &leatv1.GroupConfig{
				AckTimeout:  durationpb.New(l.config.AckTimeout),
				MaxAttempts: new(int32(6)),
				MinBackoff:  durationpb.New(10 * time.Millisecond),
				MaxBackoff:  durationpb.New(100 * time.Millisecond),
			},
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// BeginFault records the start of a fault, and returns the function that records its end. A duplicate
// delivery outside every fault is a violation.
func (l *Load) BeginFault(kind historycheck.FaultKind) (endFault func()) {
	recordEnd := l.History.BeginFault(time.Now(), kind)
	return func() { recordEnd(time.Now()) }
}

// WaitForMessages waits until count more messages have been confirmed and count more have been acknowledged.
func (l *Load) WaitForMessages(ctx context.Context, count int64) error {
	initialConfirmed, initialAcked := l.History.GetProgress()
	for {
		confirmed, acked := l.History.GetProgress()
		if confirmed-initialConfirmed >= count && acked-initialAcked >= count {
			return nil
		}
		if !sleepContext(ctx, 10*time.Millisecond) {
			return fmt.Errorf("expected %d more messages, got %d confirmed and %d acknowledged: %w",
				count, confirmed-initialConfirmed, acked-initialAcked, errors.Join(ctx.Err(), l.clients.getLastError()))
		}
	}
}

// GetErrorCounts returns the number of failed calls and streams, by gRPC code and reason.
func (l *Load) GetErrorCounts() map[string]int { return l.clients.getErrorCounts() }

// Stop ends the load without checking the history. It may be called after Finish.
func (l *Load) Stop() {
	l.publishers.stop()
	l.workers.stop()
	l.clients.close()
}

// goroutineGroup is a set of goroutines that share one context.
type goroutineGroup struct {
	sync.WaitGroup
	cancel context.CancelFunc
}

// newContext returns the group's context, which only stop cancels.
func (g *goroutineGroup) newContext(parent context.Context) (ctx context.Context) {
	ctx, g.cancel = context.WithCancel(context.WithoutCancel(parent))
	return ctx
}

func (g *goroutineGroup) stop() {
	g.cancel()
	g.Wait()
}

// sleepContext sleeps for duration, and returns false if ctx is done first.
func sleepContext(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
