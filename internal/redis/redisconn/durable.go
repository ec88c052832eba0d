package redisconn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leatmq/leat/internal/base/apierror"
)

// waitTimeoutMs is the timeout argument of one WAIT.
const waitTimeoutMs = 250

// sendDurably sends cmd and returns after the required replicas have its writes. WAIT covers only the writes of its
// own connection, so all commands here use one connection.
func (n *node) sendDurably(ctx context.Context, cmd *redis.Cmd, asking bool) error {
	if err := n.checkReplicas(ctx); err != nil {
		return err
	}
	_, quorum := n.getQuorum()
	if quorum == 0 && !n.mayHaveNewReplica() {
		return sendCommand(ctx, n.client, cmd, asking)
	}
	select {
	case n.waitPermits <- struct{}{}:
		defer func() { <-n.waitPermits }()
	case <-ctx.Done():
		return ctx.Err()
	}
	conn := n.client.Conn()
	defer func() { _ = conn.Close() }()

	pipe := conn.Pipeline()
	queueCommand(ctx, pipe, cmd, asking)
	startedAt := time.Now()
	for isFirst := true; ; isFirst = false {
		ackCount, waitErr := n.sendWait(ctx, pipe, quorum, !isFirst)
		if err := getCommandError(cmd); err != nil {
			return err
		}
		if waitErr != nil {
			return n.convertWaitError(ctx, waitErr)
		}
		if n.demoted.Load() {
			return errPrimaryReplaced
		}
		// A replica that missed the first WAIT may have been promoted, so the next iteration counts the replicas.
		needsRecount := isFirst && ackCount < quorum
		quorum, _ = n.getQuorum()
		if !needsRecount && ackCount >= quorum {
			return nil
		}
		if err := checkDeadline(ctx); err != nil {
			return err
		}
		if time.Since(startedAt) > commandTimeout || !n.hasEnoughReplicas() {
			return apierror.TooFewReplicas.Errorf("%d of %d required replicas confirmed the write to Redis at %s, so "+
				"a failover may undo it%s", ackCount, quorum, n.addr, n.describeMissingReplicas())
		}
	}
}

// sendWait executes pipe followed by a WAIT for quorum replicas, and returns how many acknowledged. It also refreshes
// the replica state if recount is true or quorum is 0.
func (n *node) sendWait(ctx context.Context, pipe redis.Pipeliner, quorum int, recount bool) (int, error) {
	waitCmd := redis.NewIntCmd(ctx, "wait", quorum, waitTimeoutMs)
	if quorum > 0 {
		_ = pipe.Process(ctx, waitCmd)
	}
	var infoCmd *redis.StringCmd
	if recount || quorum == 0 {
		infoCmd = pipe.Info(ctx, "replication")
	}
	requestedAt := time.Now()
	_, _ = pipe.Exec(ctx) // each command holds its own error
	if err := waitCmd.Err(); isWaitDisabled(err) {
		return 0, apierror.Internal.Errorf("the write was made but not confirmed: %v", n.newWaitDisabledError(err))
	} else if err != nil {
		return 0, err
	}
	if infoCmd != nil {
		if err := infoCmd.Err(); err != nil {
			return 0, err
		}
		fields := parseInfo(infoCmd.Val())
		if !fields.isPrimary() {
			return 0, errPrimaryReplaced
		}
		n.recordReplicas(fields, requestedAt)
	}
	return int(waitCmd.Val()), nil
}

// convertWaitError returns the error for a write that Redis executed and whose replication is unknown. route does
// not retry the result.
func (n *node) convertWaitError(ctx context.Context, err error) error {
	if errors.Is(err, apierror.Internal) || redis.IsPermissionError(err) {
		return toAPIError(err)
	}
	if err := checkDeadline(ctx); err != nil {
		return err
	}
	n.RequestHealthCheck()
	return apierror.RedisUnavailable.Errorf("Redis at %s failed before a replica confirmed the write, so the "+
		"outcome is unknown: retry the call", n.addr)
}

// isWaitDisabled is isCommandDenied for the result of WAIT. It excludes the error that a replica returns.
func isWaitDisabled(err error) bool {
	return isCommandDenied(err) && !redis.HasErrorPrefix(err, "WAIT cannot be used")
}

func (n *node) newWaitDisabledError(cause error) error {
	return fmt.Errorf("the Redis at %s does not allow WAIT (%w), so no replica can confirm a write: enable the "+
		"command (ACL SETUSER %s +wait), or start with --min-replicas 0 to confirm writes on the primary alone",
		n.addr, cause, n.conn.target.credentials.getACLUser())
}
