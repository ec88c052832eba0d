package redisconn

import (
	"context"
	"errors"
	"time"
)

// A primary that stalls can be replaced by its replica. When it resumes, it executes the commands in its socket
// buffers and accepts new ones until it is reconfigured, and the failover discards all those writes. This file keeps
// such a write from being reported as successful. It adds no round trip while the primary is healthy.

const (
	// stallThreshold is the time without a health check reply after which a primary may have been replaced.
	stallThreshold = 2 * healthCheckInterval
	// slowWriteThreshold is the duration of a write that triggers a check for a stall shorter than stallThreshold.
	slowWriteThreshold = 250 * time.Millisecond
	// The time that a promotion needs to reach the broker. Cluster nodes broadcast it. Sentinels poll every second
	// and notify each other every two seconds.
	clusterPromotionDelay  = time.Second
	sentinelPromotionDelay = 3 * time.Second
)

var (
	// errPrimaryUnconfirmed means that a write was not sent, because its primary may have been replaced.
	errPrimaryUnconfirmed = errors.New("the Redis primary stalled and may have been replaced")
	// errPrimaryReplaced means that a write was executed by a primary that has been replaced or has become unreachable.
	errPrimaryReplaced = errors.New("the Redis primary was lost during the write, so the outcome is unknown")
)

// canBeReplaced reports whether Sentinel or the Cluster can promote another node, and Run would detect that.
func (n *node) canBeReplaced() bool {
	return n.monitorCount.Load() > 0 && (n.conn.isSentinel() || n.listedReplicas.Load().mayExist())
}

// mayBeReplaced reports whether the node is stalled, or resumed too recently for the topology to show a promotion.
// Its replica count is no evidence: a replica can connect and be promoted between two health checks.
func (n *node) mayBeReplaced() bool {
	if !n.canBeReplaced() {
		return false
	}
	promotionDelay := sentinelPromotionDelay
	if n.conn.IsCluster() {
		promotionDelay = clusterPromotionDelay
	}
	state := n.replicaState.Load()
	return time.Since(state.lastReplyAt) > stallThreshold || time.Since(state.stallEndedAt) < promotionDelay
}

// confirmPrimary returns nil if the node is still the primary after a successful write that was sent at sentAt.
// While that is unknown, it blocks.
func (n *node) confirmPrimary(ctx context.Context, sentAt time.Time) error {
	if n.canBeReplaced() && time.Since(sentAt) > slowWriteThreshold {
		if err := n.detectShortStall(ctx); err != nil {
			return err
		}
	}
	for n.mayBeReplaced() {
		if n.demoted.Load() || n.unreachable.Load() || n.info.Load().isReplica {
			return errPrimaryReplaced
		}
		if !sleep(ctx, minRefreshInterval, nil) {
			return ctx.Err()
		}
	}
	if n.demoted.Load() {
		return errPrimaryReplaced
	}
	return nil
}

// detectShortStall records a stall if a slow write coincides with the loss of a replica, which may have been promoted.
func (n *node) detectShortStall(ctx context.Context) error {
	info, err := n.getInfo(ctx, 0)
	if err != nil || info.isReplica {
		return errPrimaryReplaced
	}
	n.updateReplicaState(func(state *replicaState) {
		if state.replicaLostAt.After(state.stallEndedAt) {
			state.stallEndedAt = state.replicaLostAt
		}
	})
	return nil
}
