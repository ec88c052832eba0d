package redisconn

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// The intervals while nothing fails.
	healthCheckInterval     = time.Second
	topologyRefreshInterval = 500 * time.Millisecond
	// minRefreshInterval is the interval of both after a failure.
	minRefreshInterval = 50 * time.Millisecond
)

// monitorTopology refreshes the topology, and runs monitorHealth in tasks for each primary.
func (c *Conn) monitorTopology(ctx context.Context, tasks *sync.WaitGroup) {
	monitors := map[*node]context.CancelFunc{}
	var lastWarningAt time.Time
	for {
		primaries := c.slotMap.Load().primaries
		for _, n := range primaries {
			if monitors[n] == nil {
				nodeCtx, cancel := context.WithCancel(ctx)
				monitors[n] = cancel
				tasks.Go(func() {
					defer cancel()
					n.monitorHealth(nodeCtx)
				})
			}
		}
		for n, cancel := range monitors {
			if !slices.Contains(primaries, n) {
				cancel()
				delete(monitors, n)
			}
		}
		if c.isSingle() {
			return
		}
		c.closeUnusedNodes(primaries)
		if !sleep(ctx, minRefreshInterval, nil) || !sleep(ctx, topologyRefreshInterval, c.refreshSignal) {
			return
		}
		if err := c.refreshTopology(ctx); err != nil && ctx.Err() == nil && time.Since(lastWarningAt) > time.Minute {
			lastWarningAt = time.Now()
			c.log.Warn("cannot read the Redis topology; retrying", "error", err)
		}
	}
}

func (c *Conn) refreshTopology(ctx context.Context) error {
	view, err := c.resolver.readTopology(ctx)
	if err != nil {
		return err
	}
	// The replicas are stored first, so that a new primary confirms no write without them.
	c.storeListedReplicas(view)
	if !slices.Equal(view.assignments, c.slotMap.Load().assignments) {
		c.applySlotMap(view.assignments)
	}
	return nil
}

func (c *Conn) storeListedReplicas(view *topologyView) {
	for addr, replicas := range view.replicasByPrimary {
		c.getOrCreateNode(addr).listedReplicas.Store(replicas)
	}
}

// monitorHealth checks the node until ctx ends. Nothing else marks an open node unreachable, so one failed call
// cannot make other calls fail.
func (n *node) monitorHealth(ctx context.Context) {
	// The time before monitoring began is not a stall.
	n.updateReplicaState(func(state *replicaState) { state.lastReplyAt = time.Now() })
	n.monitorCount.Add(1)
	defer n.monitorCount.Add(-1)
	previous := n.info.Load()
	hadDiskError := false
	for {
		info, err := n.getInfo(ctx, 0)
		if err != nil && !n.unreachable.Load() && !isTimeout(err) {
			info, err = n.getInfo(ctx, 0) // only the connection may have failed
		}
		if ctx.Err() != nil {
			return
		}
		n.updateReachability(err)
		if err == nil && n.conn.isSingle() {
			n.followEndpoint(previous, info)
			previous = info
		}
		hadDiskError = n.logDiskState(hadDiskError)
		interval := healthCheckInterval
		if !n.isServing() {
			interval = minRefreshInterval
			n.conn.refreshSignal.notify()
		}
		if !sleep(ctx, maxInfoAge, nil) || !sleep(ctx, interval, n.checkSignal) {
			return
		}
	}
}

func (n *node) updateReachability(probeErr error) {
	// A node that is busy with a long script is reachable, and calls wait for it.
	unreachable := probeErr != nil && !redis.HasErrorPrefix(probeErr, "BUSY ")
	if n.unreachable.Swap(unreachable) == unreachable {
		return
	}
	if !unreachable {
		n.conn.log.Info("Redis node reachable again", "addr", n.addr)
		return
	}
	n.conn.log.Warn("Redis node unreachable", "addr", n.addr, "error", probeErr)
	n.sockets.closeAll()
	n.conn.subscriber.Disconnect(n)
}

// followEndpoint handles a failover behind one address, such as a DNS name or a load balancer. Existing connections
// stay on the old primary, so they are replaced until a new connection reaches a primary.
func (n *node) followEndpoint(previous, current *nodeInfo) {
	roleChanged := current.isReplica != previous.isReplica
	if current.isReplica || roleChanged || current.runID != previous.runID {
		n.sockets.markAllStale()
	}
	if !roleChanged {
		return
	}
	n.conn.subscriber.Disconnect(n)
	if current.isReplica {
		n.conn.log.Warn("Redis node became a replica; reconnecting until its address reaches a primary", "addr", n.addr)
	} else {
		n.conn.log.Info("Redis has a new primary", "addr", n.addr)
	}
}

// logDiskState logs a change of the disk state, and returns whether there is a disk error.
func (n *node) logDiskState(hadError bool) bool {
	err := n.getDiskError()
	if err != nil && !hadError {
		n.conn.log.Error("Redis cannot write to its disk", "addr", n.addr, "error", err)
	} else if err == nil && hadError {
		n.conn.log.Info("Redis can write to its disk again", "addr", n.addr)
	}
	return err != nil
}
