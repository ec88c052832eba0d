// Package redisconn connects the broker to a single Redis, a Cluster or a Sentinel deployment: it finds the primaries,
// routes commands and function calls to them, waits for replicas and monitors health. It imports only pubsub, base
// packages and the generated messages.
//
// It does its own routing over single-node go-redis clients, for two reasons. WAIT must use the connection that made
// the write, and a function that is not idempotent must never be resent. The Cluster and Sentinel clients of go-redis
// guarantee neither.
package redisconn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/redis/pubsub"
)

const (
	// commandTimeout is the read timeout of a reply, and the retry limit when ctx has no deadline.
	commandTimeout = 10 * time.Second
	// probeTimeout is how long a node may take to answer a health check before it is marked unreachable. It is well
	// above the pauses that a slot migration or a slow disk causes.
	probeTimeout = 5 * time.Second
)

// MinReplicasAuto is the value of Options.MinReplicas that derives the replica count from the topology.
const MinReplicasAuto = -1

// Options selects the Redis deployment and the durability requirements.
type Options struct {
	// URL addresses a single Redis, nodes of a Cluster, or Sentinels.
	URL string
	// Managed is true if the broker started this Redis itself.
	Managed bool
	// PermissionProbeKey is a key that the Redis user may write. Permission checks name it, but never create it.
	PermissionProbeKey string
	// IsDiskFull, if not nil, reports whether Redis has exited because its disk is full. With appendfsync always,
	// Redis exits at a failed write and sends no error. It must not block.
	IsDiskFull func() bool
	// Relaxed is --durability relaxed: it skips the durability checks at start, and makes MinReplicasAuto mean 0.
	Relaxed bool
	// MinReplicas is how many replicas must have each Durable write. With 0, the primary alone confirms it.
	// MinReplicasAuto requires one replica if the primary has one online, or if Sentinel or the Cluster lists one.
	MinReplicas int
	// Logger receives changes of health and topology. Nil discards them.
	Logger *slog.Logger
}

// followsReplicas reports whether the WAIT quorum adapts to the replicas that a primary has.
func (o *Options) followsReplicas() bool { return !o.Managed && !o.Relaxed && o.MinReplicas != 0 }

// Conn is a connection to one Redis deployment. It is safe for concurrent use.
type Conn struct {
	options    Options
	log        *slog.Logger
	target     *target
	topology   leatv1.Topology
	resolver   topologyResolver
	subscriber *pubsub.Subscriber

	closed        atomic.Bool
	slotMap       atomic.Pointer[slotMap]
	refreshSignal signal // requests an early topology refresh

	mu    sync.Mutex
	nodes map[string]*node // by address
}

// Open discovers the topology at options.URL and runs the start-up checks.
func Open(ctx context.Context, options Options) (*Conn, error) {
	if options.Managed && options.MinReplicas > 0 {
		return nil, fmt.Errorf("--min-replicas %d requires --redis: the managed Redis has no replicas",
			options.MinReplicas)
	}
	target, err := parseURL(options.URL)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		options:       options,
		log:           options.Logger,
		target:        target,
		refreshSignal: newSignal(),
		nodes:         map[string]*node{},
	}
	if c.log == nil {
		c.log = slog.New(slog.DiscardHandler)
	}
	c.resolver = topologyResolver{conn: c, seeds: target.addrs}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Conn) start(ctx context.Context) error {
	view, err := c.resolver.discoverTopology(ctx)
	if err != nil {
		return err
	}
	c.storeListedReplicas(view)
	c.slotMap.Store(c.buildSlotMap(view.assignments))
	c.subscriber = c.newSubscriber()
	return c.checkPrimaries(ctx)
}

// Run monitors the topology and each primary, and keeps subscriptions alive, until ctx ends.
func (c *Conn) Run(ctx context.Context) error {
	var tasks sync.WaitGroup
	tasks.Go(func() { c.subscriber.Run(ctx) })
	c.monitorTopology(ctx, &tasks)
	tasks.Wait()
	return nil
}

// Close closes every connection. Calls in flight fail.
func (c *Conn) Close() error {
	c.closed.Store(true)
	c.resolver.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.nodes {
		n.close()
	}
	return nil
}

// IsReady reports whether any primary is serving and can write to its disk. A Cluster that has lost one of several
// primaries stays ready, because every other broker has lost it too.
func (c *Conn) IsReady() bool {
	return !c.resolver.clusterDown.Load() && slices.ContainsFunc(c.slotMap.Load().primaries, (*node).isWritable)
}

// IsCluster reports whether the deployment is a Redis Cluster.
func (c *Conn) IsCluster() bool { return c.topology == leatv1.Topology_TOPOLOGY_CLUSTER }

func (c *Conn) isSentinel() bool { return c.topology == leatv1.Topology_TOPOLOGY_SENTINEL }

func (c *Conn) isSingle() bool { return c.topology == leatv1.Topology_TOPOLOGY_SINGLE }
