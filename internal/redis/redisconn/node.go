package redisconn

import (
	"cmp"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/leatmq/leat/internal/base/apierror"
)

// node is one Redis server that is, or is about to be, a primary. It implements pubsub.Node.
type node struct {
	conn           *Conn
	addr           string
	client         *redis.Client
	blockingClient *redis.Client
	probeClient    *redis.Client // has its own pool, so that a busy node is not marked unreachable
	sockets        socketSet
	waitPermits    chan struct{} // limits the connections in WAIT, so that some remain for Acks
	libraryLoads   singleflight.Group
	checkSignal    signal    // requests an early health check
	keepOpenUntil  time.Time // guarded by conn.mu

	unreachable    atomic.Bool
	demoted        atomic.Bool
	monitorCount   atomic.Int32 // running monitorHealth calls; an old one can overlap with a new one
	reservedBytes  atomic.Int64 // memory reserved since info was requested
	info           atomic.Pointer[nodeInfo]
	replicaState   atomic.Pointer[replicaState]
	listedReplicas atomic.Pointer[listedReplicas]

	probeMu               sync.Mutex // serializes INFO requests, and guards the next fields
	memoryConfig          infoFields
	memoryConfigExpiresAt time.Time
}

func newNode(c *Conn, addr string) *node {
	poolSize := commandPoolSize
	if c.IsCluster() {
		poolSize = clusterCommandPoolSize
	}
	n := &node{conn: c, addr: addr, checkSignal: newSignal(), waitPermits: make(chan struct{}, poolSize*3/4)}
	auth, db := c.target.credentials, c.target.db
	n.client = newClient(addr, auth, db, poolSize, n.dialIfReachable)
	n.blockingClient = newClient(addr, auth, db, BlockingReads, n.dialIfReachable)
	n.probeClient = newClient(addr, auth, db, 1, func(ctx context.Context) (net.Conn, error) {
		return c.target.dial(ctx, addr, &n.sockets)
	})
	n.info.Store(&nodeInfo{})
	n.replicaState.Store(&replicaState{})
	n.listedReplicas.Store(&listedReplicas{})
	return n
}

func (n *node) dialIfReachable(ctx context.Context) (net.Conn, error) {
	if err := n.CheckReachable(); err != nil {
		return nil, err
	}
	conn, err := n.conn.target.dial(ctx, n.addr, &n.sockets)
	if err != nil {
		n.RequestHealthCheck()
	}
	return conn, err
}

func (n *node) close() {
	n.demoted.Store(true)
	n.unreachable.Store(true)
	for _, client := range []*redis.Client{n.client, n.blockingClient, n.probeClient} {
		_ = client.Close()
	}
	n.sockets.closeAll()
}

// Addr returns the address of the node.
func (n *node) Addr() string { return n.addr }

// Dial opens a connection outside the pools.
func (n *node) Dial(ctx context.Context) (net.Conn, error) {
	return n.conn.target.dial(ctx, n.addr, nil)
}

// IsDemoted reports whether the node was removed from the slot map.
func (n *node) IsDemoted() bool { return n.demoted.Load() }

// RequestHealthCheck schedules an early check of the node and of the topology.
func (n *node) RequestHealthCheck() {
	n.checkSignal.notify()
	n.conn.refreshSignal.notify()
}

// CheckReachable returns an error if the last health check failed.
func (n *node) CheckReachable() error {
	if n.unreachable.Load() {
		return n.newUnreachableError()
	}
	return nil
}

func (n *node) newUnreachableError() error {
	if err := n.conn.checkDiskFull(); err != nil {
		return err
	}
	return apierror.RedisUnavailable.Errorf("Redis at %s is unreachable: retry later", n.addr)
}

// isServing reports whether the node was a reachable primary with its data loaded at the last health check.
func (n *node) isServing() bool {
	info := n.info.Load()
	return !n.unreachable.Load() && info.isPrimary && !info.isLoading
}

func (n *node) isWritable() bool { return n.isServing() && n.getDiskError() == nil }

func (n *node) getDiskError() error { return cmp.Or(n.info.Load().diskErr, n.conn.checkDiskFull()) }
