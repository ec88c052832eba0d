package redisconn

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// topologyTimeout is short, because a hung seed delays the detection of its own failover.
const topologyTimeout = time.Second

var errClusterDown = errors.New("the Cluster is down: run redis-cli --cluster check")

// topologyView is the topology that one Cluster node or Sentinel reports.
type topologyView struct {
	assignments       []slotAssignment           // in slot order
	replicasByPrimary map[string]*listedReplicas // by address
	clusterDown       bool
}

func newSinglePrimaryView(addr string, replicas *listedReplicas) *topologyView {
	return &topologyView{
		assignments:       []slotAssignment{{SlotRange{0, Slots - 1}, addr}},
		replicasByPrimary: map[string]*listedReplicas{addr: replicas},
	}
}

// topologyResolver reads the topology from a seed: a Cluster node or a Sentinel. It changes its seed only after a
// failure, so that two seeds that briefly disagree cannot make the slot map flap.
type topologyResolver struct {
	conn        *Conn
	clusterDown atomic.Bool

	mu         sync.Mutex
	seeds      []string // the first is in use
	seedClient *redis.Client
}

// discoverTopology sets conn.topology from the first address of the URL that replies.
func (r *topologyResolver) discoverTopology(ctx context.Context) (*topologyView, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for range r.conn.target.addrs {
		addr := r.seeds[0]
		view, err := r.discoverFromSeed(ctx)
		if err == nil {
			return view, nil
		}
		errs = append(errs, r.conn.newStartupError(addr, err))
		r.rotateSeed()
	}
	return nil, errors.Join(errs...)
}

func (r *topologyResolver) discoverFromSeed(ctx context.Context) (*topologyView, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if r.conn.target.masterName != "" {
		r.conn.topology = leatv1.Topology_TOPOLOGY_SENTINEL
		return r.querySentinel(ctx)
	}
	text, err := r.getSeedClient().Info(ctx).Result()
	if err != nil {
		return nil, err
	}
	switch fields := parseInfo(text); {
	case fields["redis_mode"] == "sentinel" || fields["server_mode"] == "sentinel":
		return nil, errors.New("it is a Sentinel: add ?master_name=NAME to --redis")
	case fields["cluster_enabled"] != "1":
		r.conn.topology = leatv1.Topology_TOPOLOGY_SINGLE
		r.closeSeedClient()
		return newSinglePrimaryView(r.seeds[0], &listedReplicas{}), nil
	case r.conn.target.db != 0:
		return nil, errors.New("it is a Cluster node, where leat uses only database 0: remove the database " +
			"number from --redis")
	}
	r.conn.topology = leatv1.Topology_TOPOLOGY_CLUSTER
	return r.queryCluster(ctx)
}

// readTopology queries the current seed once, and changes the seed if it fails or its view may be outdated.
func (r *topologyResolver) readTopology(ctx context.Context) (*topologyView, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, topologyTimeout)
	defer cancel()
	query := r.querySentinel
	if r.conn.IsCluster() {
		query = r.queryCluster
	}
	view, err := query(ctx)
	if err == nil {
		r.clusterDown.Store(view.clusterDown)
		if view.clusterDown {
			err = errClusterDown
		}
	}
	if err != nil {
		r.rotateSeed()
		r.conn.refreshSignal.notify()
		return nil, err
	}
	if r.conn.isSentinel() && len(r.seeds) > 1 {
		// A Sentinel that is partitioned from the others keeps reporting the old primary.
		if primary := r.conn.getPrimary(""); primary.addr == view.assignments[0].addr && !primary.isServing() {
			r.rotateSeed()
		}
	}
	return view, nil
}

// updateSeeds sets the seeds to the current one, memberAddrs and the addresses of the URL. Known seeds keep
// their order.
func (r *topologyResolver) updateSeeds(memberAddrs []string) {
	validAddrs := slices.Concat(memberAddrs, r.conn.target.addrs, r.seeds[:1])
	seeds := slices.DeleteFunc(slices.Clone(r.seeds), func(addr string) bool {
		return !slices.Contains(validAddrs, addr)
	})
	for _, addr := range validAddrs {
		if !slices.Contains(seeds, addr) {
			seeds = append(seeds, addr)
		}
	}
	r.seeds = seeds
}

func (r *topologyResolver) getSeedClient() *redis.Client {
	if r.seedClient == nil {
		target, addr := r.conn.target, r.seeds[0]
		auth := target.credentials
		if target.masterName != "" {
			auth = target.sentinelCredentials
		}
		r.seedClient = newClient(addr, auth, 0, 1, func(ctx context.Context) (net.Conn, error) {
			return target.dial(ctx, addr, nil)
		})
	}
	return r.seedClient
}

func (r *topologyResolver) rotateSeed() {
	r.closeSeedClient()
	r.seeds = slices.Concat(r.seeds[1:], r.seeds[:1])
}

func (r *topologyResolver) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeSeedClient()
}

func (r *topologyResolver) closeSeedClient() {
	if r.seedClient != nil {
		_ = r.seedClient.Close()
		r.seedClient = nil
	}
}
