package redisconn

import (
	"context"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Facts holds the settings and state that determine what a crash or a failover of the deployment can lose.
type Facts struct {
	// Topology is TOPOLOGY_MANAGED for the managed Redis.
	Topology leatv1.Topology
	// Relaxed is Options.Relaxed.
	Relaxed bool
	// Primaries holds the primaries that replied. It is never empty.
	Primaries []PrimaryFacts
	// UnreachableAddrs holds the addresses of the other primaries.
	UnreachableAddrs []string
}

// PrimaryFacts describes one primary.
type PrimaryFacts struct {
	Addr string
	// Server is the name and version, such as "Valkey 9.0.0".
	Server string
	// IsReplica is true if the node at Addr has become a replica.
	IsReplica bool

	AOFEnabled bool
	// AppendFsync is the appendfsync setting, or empty if CONFIG GET is not allowed.
	AppendFsync string
	// SkipsFsyncOnRewrite is true for no-appendfsync-on-rewrite yes.
	SkipsFsyncOnRewrite bool
	// DiskError is set while the primary cannot write to its disk.
	DiskError error

	UsedMemoryBytes int64
	// MaxMemoryBytes is 0 if there is no limit, or if MaxMemoryKnown is false.
	MaxMemoryBytes int64
	MaxMemoryKnown bool
	// MemoryFull is true while publishes are rejected for lack of memory.
	MemoryFull     bool
	EvictionPolicy string
	// MayEvict is true if EvictionPolicy applies to the keys of leat.
	MayEvict bool

	InSyncReplicaCount int
	// MissingReplicas names the listed or connected replicas that are not in sync.
	MissingReplicas []string
	// MinReplicas is how many replicas have every confirmed write, regardless of which ones are connected.
	MinReplicas int
	// WaitsForConnectedReplica is true if a write waits for a connected replica even when MinReplicas is 0.
	WaitsForConnectedReplica bool
	// TooFewReplicas is true while Durable calls are rejected for lack of in-sync replicas.
	TooFewReplicas bool
}

// GetFacts queries every primary. It returns an error only if none replies.
func (c *Conn) GetFacts(ctx context.Context) (*Facts, error) {
	facts := &Facts{Topology: c.topology, Relaxed: c.options.Relaxed}
	if c.options.Managed {
		facts.Topology = leatv1.Topology_TOPOLOGY_MANAGED
	}
	var lastErr error
	for _, n := range c.slotMap.Load().primaries {
		primary, err := n.getFacts(ctx)
		if err != nil {
			lastErr = err
			facts.UnreachableAddrs = append(facts.UnreachableAddrs, n.addr)
			continue
		}
		facts.Primaries = append(facts.Primaries, primary)
	}
	if len(facts.Primaries) == 0 {
		return nil, toAPIError(lastErr)
	}
	return facts, nil
}

func (n *node) getFacts(ctx context.Context) (PrimaryFacts, error) {
	if err := n.CheckReachable(); err != nil {
		return PrimaryFacts{}, err
	}
	info, err := n.getInfo(ctx, 0)
	if err != nil {
		return PrimaryFacts{}, err
	}
	var settings map[string]string
	if info.aofEnabled {
		settings = n.probeClient.ConfigGet(ctx, "*appendfsync*").Val() // hosted Redis often rejects CONFIG
	}
	return PrimaryFacts{
		Addr:                     n.addr,
		Server:                   info.server,
		IsReplica:                info.isReplica,
		AOFEnabled:               info.aofEnabled,
		AppendFsync:              settings["appendfsync"],
		SkipsFsyncOnRewrite:      settings["no-appendfsync-on-rewrite"] == "yes",
		DiskError:                n.getDiskError(),
		UsedMemoryBytes:          info.usedBytes,
		MaxMemoryBytes:           info.maxBytes,
		MaxMemoryKnown:           info.maxBytesKnown,
		MemoryFull:               info.maxBytes > 0 && info.getAvailableBytes(publishMemoryPercent) <= 0,
		EvictionPolicy:           info.evictionPolicy,
		MayEvict:                 info.mayEvict(),
		InSyncReplicaCount:       len(n.replicaState.Load().inSyncAddrs),
		MissingReplicas:          n.getMissingReplicas(),
		MinReplicas:              n.getMinReplicas(),
		WaitsForConnectedReplica: n.conn.options.followsReplicas(),
		TooFewReplicas:           !n.hasEnoughReplicas(),
	}, nil
}
