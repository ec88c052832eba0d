package redisconn

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A replica acknowledges every second. INFO reports the whole seconds since the last acknowledgement as its lag.
const (
	maxHealthyLagSeconds = 1
	maxInSyncLagSeconds  = 5
)

// listedReplicas holds the replicas, up or down, that Sentinel or the Cluster lists for a primary.
type listedReplicas struct {
	addrs []string
	// missingACLRule is the rule that the broker needs to read the list. If it is set, a replica is assumed to exist.
	missingACLRule string
}

func (l *listedReplicas) mayExist() bool { return len(l.addrs) > 0 || l.missingACLRule != "" }

// connectedReplicas holds the replicas in the INFO reply of a primary.
type connectedReplicas struct {
	inSyncAddrs    []string // online, with a lag of at most maxInSyncLagSeconds
	outOfSyncAddrs []string
	onlineCount    int
	lowLagCount    int  // online, with a lag of at most maxHealthyLagSeconds
	anySyncing     bool // a replica is in its initial sync, and can neither confirm a write nor be promoted
}

func parseConnectedReplicas(fields infoFields) (replicas connectedReplicas) {
	for index := range int(fields.getInt("connected_slaves")) {
		attributes := infoFields{}
		for pair := range strings.SplitSeq(fields["slave"+strconv.Itoa(index)], ",") {
			name, value, _ := strings.Cut(pair, "=")
			attributes[name] = value
		}
		isOnline := attributes["state"] == "online"
		lagSeconds := attributes.getInt("lag")
		addr := net.JoinHostPort(attributes["ip"], attributes["port"])
		if isOnline && lagSeconds <= maxInSyncLagSeconds {
			replicas.inSyncAddrs = append(replicas.inSyncAddrs, addr)
		} else {
			replicas.outOfSyncAddrs = append(replicas.outOfSyncAddrs, addr)
		}
		if !isOnline {
			replicas.anySyncing = true
			continue
		}
		replicas.onlineCount++
		if lagSeconds <= maxHealthyLagSeconds {
			replicas.lowLagCount++
		}
	}
	return replicas
}

// replicaState is the latest connectedReplicas of a primary, and its recent history. It is immutable.
type replicaState struct {
	connectedReplicas
	requestedAt     time.Time
	lastReplyAt     time.Time
	replicaLostAt   time.Time // when onlineCount last decreased
	countBeforeLoss int       // onlineCount before that
	lagIncreasedAt  time.Time // when lowLagCount last decreased
	stallEndedAt    time.Time
}

// updateReplicaState applies update to a copy of the state, and stores the copy. update may run more than once.
func (n *node) updateReplicaState(update func(state *replicaState)) {
	for {
		current := n.replicaState.Load()
		next := *current
		update(&next)
		if n.replicaState.CompareAndSwap(current, &next) {
			return
		}
	}
}

// recordReplicas updates the replica state from an INFO reply. It ignores a reply from a replica, and one that is
// older than the state.
func (n *node) recordReplicas(fields infoFields, requestedAt time.Time) {
	if !fields.isPrimary() {
		return
	}
	replicas := parseConnectedReplicas(fields)
	n.updateReplicaState(func(state *replicaState) {
		if state.requestedAt.After(requestedAt) {
			return
		}
		// Events get the time of the reply, because a stalled primary replies long after requestedAt.
		now := time.Now()
		if replicas.onlineCount < state.onlineCount {
			state.replicaLostAt = now
			state.countBeforeLoss = state.onlineCount
			n.conn.refreshSignal.notify()
		}
		if replicas.lowLagCount < state.lowLagCount {
			state.lagIncreasedAt = now
		}
		if n.monitorCount.Load() > 0 && now.Sub(state.lastReplyAt) > stallThreshold {
			state.stallEndedAt = now
			n.conn.refreshSignal.notify()
		}
		state.connectedReplicas = replicas
		state.requestedAt = requestedAt
		state.lastReplyAt = now
	})
}

// getMissingReplicas returns the addresses of the listed or connected replicas that are not in sync.
func (n *node) getMissingReplicas() []string {
	state, listedAddrs := n.replicaState.Load(), n.listedReplicas.Load().addrs
	// The counts are compared first, because the topology may list host names where INFO has IP addresses.
	if len(listedAddrs) <= len(state.inSyncAddrs)+len(state.outOfSyncAddrs) {
		return state.outOfSyncAddrs
	}
	return slices.DeleteFunc(slices.Clone(listedAddrs), func(addr string) bool {
		return slices.Contains(state.inSyncAddrs, addr)
	})
}
