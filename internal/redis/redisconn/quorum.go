package redisconn

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
)

// replicaLossGracePeriod is how long the WAIT quorum keeps its previous value after a replica disconnects, because
// that replica may have been promoted.
const replicaLossGracePeriod = 3 * time.Second

// CanConfirmWrites reports whether the primary of key is serving and has the in-sync replicas that a Durable call
// requires. It does no I/O.
func (c *Conn) CanConfirmWrites(key string) bool {
	n := c.getPrimary(key)
	required, _ := n.getQuorum()
	return n.isWritable() && !n.mayBeReplaced() && len(n.replicaState.Load().inSyncAddrs) >= required
}

// getMinReplicas returns how many replicas have every confirmed write, regardless of which ones are connected.
func (n *node) getMinReplicas() int {
	options := &n.conn.options
	if options.MinReplicas != MinReplicasAuto {
		return options.MinReplicas
	}
	if options.followsReplicas() && n.listedReplicas.Load().mayExist() {
		return 1
	}
	return 0
}

// getMinInSyncCount returns the number of in-sync replicas below which Durable calls are rejected.
func (n *node) getMinInSyncCount(state *replicaState) int {
	if n.conn.options.followsReplicas() && state.onlineCount > 0 {
		return max(n.getMinReplicas(), 1)
	}
	return n.getMinReplicas()
}

func (n *node) hasEnoughReplicas() bool {
	state := n.replicaState.Load()
	return len(state.inSyncAddrs) >= n.getMinInSyncCount(state)
}

// getQuorum returns how many replicas must acknowledge a Durable write, and how many the first WAIT requests. The two
// differ behind Sentinel, which can promote one replica while the others keep acknowledging the old primary. There,
// a write waits briefly for all replicas, and omits a lagging one only after INFO shows that it is still connected.
func (n *node) getQuorum() (required, requested int) {
	state := n.replicaState.Load()
	required = n.getMinInSyncCount(state)
	if !n.conn.options.followsReplicas() {
		return required, required
	}
	recentlyLostReplica := state.requestedAt.Sub(state.replicaLostAt) < replicaLossGracePeriod
	if recentlyLostReplica && (n.conn.isSentinel() || state.onlineCount == 0) {
		required = max(required, state.countBeforeLoss)
	}
	switch {
	case !n.conn.isSentinel():
		return required, required
	case state.requestedAt.Sub(state.lagIncreasedAt) < replicaLossGracePeriod:
		// The lag may come from a stall of the primary, which has not yet noticed that a replica disconnected.
		return required, max(required, state.onlineCount)
	default:
		return required, max(required, state.lowLagCount)
	}
}

// mayHaveNewReplica reports whether a Durable write with a quorum of 0 must check that no replica has come online.
func (n *node) mayHaveNewReplica() bool {
	state := n.replicaState.Load()
	return n.conn.options.followsReplicas() && (state.anySyncing || time.Since(state.requestedAt) > maxInfoAge)
}

// checkReplicas rejects a Durable write, before it is sent, if too few replicas are in sync. With MinReplicasAuto it
// trusts a cached state that has enough, which saves a round trip; WAIT then detects a replica that was just lost.
func (n *node) checkReplicas(ctx context.Context) error {
	needsCurrentState := n.conn.options.MinReplicas > 0 && time.Since(n.replicaState.Load().requestedAt) > maxInfoAge
	if !needsCurrentState && n.hasEnoughReplicas() {
		return nil
	}
	requestedAt := time.Now()
	text, err := n.client.Info(ctx, "replication").Result()
	if err != nil {
		return &unsentError{err}
	}
	fields := parseInfo(text)
	n.recordReplicas(fields, requestedAt)
	// A node that has become a replica redirects or rejects the write itself.
	if !fields.isPrimary() || n.hasEnoughReplicas() {
		return nil
	}
	state := n.replicaState.Load()
	return apierror.TooFewReplicas.Errorf("Redis at %s has %d replicas in sync and a write requires %d, so nothing "+
		"was written%s", n.addr, len(state.inSyncAddrs), n.getMinInSyncCount(state), n.describeMissingReplicas())
}

// describeMissingReplicas returns the end of a TooFewReplicas message: the missing nodes and the remedies.
func (n *node) describeMissingReplicas() string {
	var text string
	if addrs := n.getMissingReplicas(); len(addrs) > 0 {
		text = " (not in sync: " + strings.Join(addrs, ", ") + ")"
	}
	text += ": restore or add a replica, "
	switch rule := n.listedReplicas.Load().missingACLRule; {
	case n.conn.options.MinReplicas > 0:
		return text + fmt.Sprintf("or lower --min-replicas from %d", n.conn.options.MinReplicas)
	case rule != "":
		text += "grant the ACL rule " + rule + " so that leat can tell whether one exists, "
	case n.conn.isSentinel():
		text += "remove a retired one with SENTINEL RESET, "
	case n.conn.IsCluster():
		text += "remove a retired one with CLUSTER FORGET, "
	}
	return text + "or start with --min-replicas 0 to confirm writes on the primary alone"
}
