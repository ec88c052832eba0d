package service

import (
	"fmt"
	"slices"
	"strings"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/redis/redisconn"
)

// DescribeRedis reports what a crash or a failover of Redis can lose, and the fix for each risk. It sets every field
// of the response except version.
func DescribeRedis(facts *redisconn.Facts) *leatv1.GetStatusResponse {
	status := &leatv1.GetStatusResponse{
		RedisVersion: facts.Primaries[0].Server,
		Topology:     facts.Topology,
		Primaries:    int32(len(facts.Primaries) + len(facts.UnreachableAddrs)),
		Replicas:     int32(facts.Primaries[0].InSyncReplicaCount),
		Durability:   "safe",
		Summary:      summarizeDataLoss(facts.Primaries),
	}
	if facts.Relaxed {
		status.Durability = "relaxed"
	}
	var risks redisRisks
	for _, addr := range facts.UnreachableAddrs {
		risks.add(fmt.Sprintf("The primary at %s is unreachable, so its data and channels are unavailable.", addr),
			"Restart it, or promote its replica.")
	}
	isManaged := facts.Topology == leatv1.Topology_TOPOLOGY_MANAGED
	hasMemoryLimit := true
	for _, primary := range facts.Primaries {
		status.Replicas = min(status.Replicas, int32(primary.InSyncReplicaCount))
		status.UsedMemoryBytes += primary.UsedMemoryBytes
		status.MaxMemoryBytes += primary.MaxMemoryBytes
		hasMemoryLimit = hasMemoryLimit && primary.MaxMemoryBytes > 0
		risks.addPersistenceRisks(primary, isManaged)
		risks.addReplicationRisks(primary, isManaged)
		risks.addMemoryRisks(primary)
	}
	if !hasMemoryLimit {
		status.MaxMemoryBytes = 0
	}
	status.Risks = risks
	return status
}

// summarizeDataLoss describes the worst case among primaries.
func summarizeDataLoss(primaries []redisconn.PrimaryFacts) string {
	var worstCrashLoss crashLoss
	var worstFailoverLoss failoverLoss
	var tooFewReplicas, mayEvict bool
	for _, primary := range primaries {
		worstCrashLoss = max(worstCrashLoss, getCrashLoss(primary))
		worstFailoverLoss = max(worstFailoverLoss, getFailoverLoss(primary))
		tooFewReplicas = tooFewReplicas || primary.TooFewReplicas
		mayEvict = mayEvict || primary.MayEvict
	}
	summary := crashLossText[worstCrashLoss] + " " + failoverLossText[worstFailoverLoss]
	if tooFewReplicas {
		summary += " Publishes to a primary with too few replicas in sync are refused."
	}
	if mayEvict {
		summary += " Whole topics may be evicted when memory runs out."
	}
	return summary
}

// crashLoss is what a crash of one primary can lose, in increasing order of severity.
type crashLoss int

const (
	crashLosesNothing crashLoss = iota
	crashLosesOneSecond
	crashLossUnknown
	crashLosesDuringRewrite
	crashLosesPageCache
	crashLosesSinceSnapshot
)

var crashLossText = [...]string{
	crashLosesNothing:   "A crash of Redis loses no confirmed message.",
	crashLosesOneSecond: "A crash of Redis can lose the last second or two of confirmed messages.",
	crashLossUnknown: "A crash of Redis can lose the last second or two of confirmed messages, if its appendfsync " +
		"settings are the defaults.",
	crashLosesDuringRewrite: "A crash of Redis's machine during an AOF rewrite or a snapshot can lose about the last " +
		"30 seconds of confirmed messages.",
	crashLosesPageCache:     "A crash of Redis's machine can lose about the last 30 seconds of confirmed messages.",
	crashLosesSinceSnapshot: "A crash or restart of Redis loses everything since its last snapshot, if it takes any.",
}

func getCrashLoss(primary redisconn.PrimaryFacts) crashLoss {
	switch {
	case !primary.AOFEnabled:
		return crashLosesSinceSnapshot
	case primary.AppendFsync == "no":
		return crashLosesPageCache
	case primary.SkipsFsyncOnRewrite:
		return crashLosesDuringRewrite
	case primary.AppendFsync == "always":
		return crashLosesNothing
	case primary.AppendFsync == "everysec":
		return crashLosesOneSecond
	}
	return crashLossUnknown
}

// failoverLoss is what a failover of one primary can lose, in increasing order of severity.
type failoverLoss int

const (
	failoverLosesNothing failoverLoss = iota
	failoverLosesOnLaggingReplica
	failoverLosesAfterDisconnect
	failoverLosesLatest
	failoverHasNoReplica
)

const redeliveryText = ", though the latest acknowledged ones may be redelivered."

var failoverLossText = [...]string{
	failoverLosesNothing: "A failover loses no confirmed message" + redeliveryText,
	failoverLosesOnLaggingReplica: "A failover to the replica that is furthest ahead loses no confirmed message" +
		redeliveryText,
	failoverLosesAfterDisconnect: "A failover can lose the messages that were confirmed while the promoted replica " +
		"was disconnected or behind another replica.",
	failoverLosesLatest:  "A failover can lose the latest confirmed messages.",
	failoverHasNoReplica: "There is no replica to fail over to, so losing the disk loses everything on it.",
}

func getFailoverLoss(primary redisconn.PrimaryFacts) failoverLoss {
	replicaCount := primary.InSyncReplicaCount + len(primary.MissingReplicas)
	switch {
	case replicaCount == 0:
		return failoverHasNoReplica
	case primary.MinReplicas == 0 && !primary.WaitsForConnectedReplica:
		return failoverLosesLatest
	case primary.MinReplicas == 0:
		return failoverLosesAfterDisconnect
	case replicaCount > primary.MinReplicas:
		return failoverLosesOnLaggingReplica
	}
	return failoverLosesNothing
}

// redisRisks is a list of risks without duplicates.
type redisRisks []*leatv1.Risk

func (r *redisRisks) add(problem, fix string) {
	if !slices.ContainsFunc(*r, func(risk *leatv1.Risk) bool { return risk.GetProblem() == problem }) {
		*r = append(*r, &leatv1.Risk{Problem: problem, Fix: fix})
	}
}

func (r *redisRisks) addPersistenceRisks(primary redisconn.PrimaryFacts, isManaged bool) {
	if primary.DiskError != nil {
		r.add(fmt.Sprintf("Writes to the primary at %s fail. %v.", primary.Addr, primary.DiskError),
			"Free disk space, or repair the disk.")
	}
	switch loss := getCrashLoss(primary); {
	case loss == crashLosesNothing:
	case loss == crashLosesSinceSnapshot:
		r.add("Redis has no append-only file. A primary that restarts before a failover loses its latest data, and "+
			"its replicas copy that state.", "Set appendonly yes. Where that is not available, use --min-replicas 1.")
	case loss == crashLossUnknown:
		r.add("Redis does not let leat read appendfsync, so how often it syncs to disk is unknown.",
			"Make sure that appendfsync is always and no-appendfsync-on-rewrite is no, or allow CONFIG GET.")
	case isManaged:
		r.add(crashLossText[loss], "Start with --durability safe.")
	case primary.SkipsFsyncOnRewrite:
		r.add(crashLossText[loss], "Set no-appendfsync-on-rewrite no, with appendfsync always.")
	default:
		r.add(crashLossText[loss], "Set appendfsync always.")
	}
}

func (r *redisRisks) addReplicationRisks(primary redisconn.PrimaryFacts, isManaged bool) {
	if primary.IsReplica {
		r.add(fmt.Sprintf("The Redis at %s has become a replica, so it rejects writes.", primary.Addr),
			"Complete the failover, or point that address to the new primary.")
	}
	if len(primary.MissingReplicas) > 0 {
		r.add(fmt.Sprintf("The primary at %s has replicas that are not in sync: %s.",
			primary.Addr, strings.Join(primary.MissingReplicas, ", ")),
			"Restore them, or remove retired ones with SENTINEL RESET or CLUSTER FORGET.")
	}
	switch loss := getFailoverLoss(primary); {
	case primary.TooFewReplicas:
		r.add(fmt.Sprintf("The primary at %s has %d replicas in sync and a write requires %d, so writes to it are "+
			"refused.", primary.Addr, primary.InSyncReplicaCount, max(primary.MinReplicas, 1)),
			"Restore or add a replica, or lower --min-replicas. With --min-replicas 0, a failover can lose messages.")
	case loss == failoverHasNoReplica && isManaged:
		r.add("The data directory holds the only copy of the messages.",
			"Put --data-dir on a persistent disk, or use --redis with a Redis that has a replica.")
	case loss == failoverHasNoReplica:
		r.add("A primary has no replica, so its disk holds the only copy of its messages.",
			"Add a replica, and set --min-replicas 1 to refuse publishes without it.")
	case loss == failoverLosesLatest:
		r.add("Publishes are confirmed before a replica has them, so a failover can lose the latest.",
			"Set --min-replicas 1, or use --durability safe without --min-replicas.")
	case loss == failoverLosesAfterDisconnect:
		r.add("No Sentinel or Cluster lists the replicas of a primary, so it confirms publishes alone while they are "+
			"disconnected.", "Set --min-replicas 1 to refuse publishes without a replica.")
	}
}

func (r *redisRisks) addMemoryRisks(primary redisconn.PrimaryFacts) {
	if primary.MayEvict {
		r.add(fmt.Sprintf("With maxmemory-policy %s, Redis may evict whole topics.", primary.EvictionPolicy),
			"Set maxmemory-policy noeviction.")
	}
	switch {
	case !primary.MaxMemoryKnown:
		r.add("Redis reports its maxmemory neither in INFO nor by CONFIG GET, so leat cannot keep memory free for "+
			"retries and dead letters.",
			"Allow CONFIG GET, or keep the sum of the topics' max_bytes below 75% of the memory limit.")
	case primary.MaxMemoryBytes == 0:
		r.add("Redis has no maxmemory, so a large backlog can exhaust its machine before leat refuses a publish.",
			"Set maxmemory, or keep the sum of the topics' max_bytes below the available memory.")
	case primary.MemoryFull:
		r.add("A primary is past 75% of its maxmemory, so publishes to it are refused.",
			"Consume the backlog, purge a topic, or raise maxmemory.")
	}
}
