package redisconn

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestCallWaitsForReplicaOnlyIfDurable(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Replicas: 1})
	safe := connect(t, r.URL(), defaultOptions)
	relaxed := connect(t, r.URL(), relaxedOptions)
	primaryOnly := connect(t, r.URL(), Options{MinReplicas: 0})
	requireResult(t, safe, durableIncr, "other", 1)
	r.Nodes()[1].Pause()
	results := make(chan error, 2*commandPoolSize)
	for range cap(results) {
		go func() { results <- tryCall(t, safe, durableIncr, "k") }()
	}
	wait.Until(t, "the calls are in WAIT", func() bool {
		return getNodeInfo(t, r.Nodes()[0], "clients").getInt("blocked_clients") >= commandPoolSize/2
	})
	requireResult(t, safe, incr, "other", 2)
	requireResult(t, relaxed, durableIncr, "other", 3)
	requireResult(t, primaryOnly, durableIncr, "other", 4)
	_, err := callWithTimeout(t, safe, durableIncr, "late", 3*waitTimeoutMs*time.Millisecond)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Empty(t, results, "a write returned without its replica")
	r.Nodes()[1].Resume()
	for range cap(results) {
		require.NoError(t, <-results)
	}
	requireResult(t, safe, get, "k", strconv.Itoa(cap(results)))
}

func TestCallWaitsForNewReplicaAndForLostOneDuringGracePeriod(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{})
	replica := redistest.Start(t, redistest.Options{}).Nodes()[0]
	conn := connect(t, r.URL(), defaultOptions)
	startReplication(t, replica, r.Nodes()[0])
	replica.Pause()
	waitUntilInfoExpires(t)
	_, err := callWithTimeout(t, conn, durableIncr, "a", time.Second)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	killedAt := time.Now()
	replica.Kill()
	requireResult(t, conn, durableIncr, "b", 1)
	require.GreaterOrEqual(t, time.Since(killedAt), replicaLossGracePeriod-healthCheckInterval)
}

func TestMinReplicasRejectsBeforeWriting(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Replicas: 2})
	conn := connect(t, r.URL(), Options{Relaxed: true, MinReplicas: 2})
	requireResult(t, conn, durableIncr, "k", 1)
	r.Nodes()[2].Pause()
	_, err := callWithTimeout(t, conn, durableIncr, "unconfirmed", time.Second)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	r.Nodes()[2].Kill()
	wait.UntilEqual(t, "1", func() string { return getNodeInfo(t, r.Nodes()[0], "replication")["connected_slaves"] })
	waitUntilInfoExpires(t)
	require.ErrorIs(t, tryCall(t, conn, durableIncr, "k"), apierror.TooFewReplicas)
	requireResult(t, conn, incr, "k", 2)
}

func TestMinReplicasAutoRejectsWritesWhileListedReplicaIsDown(t *testing.T) {
	t.Parallel()
	runOnTopologies(t, failoverTopologies, func(t *testing.T, topology redistest.Topology) {
		r := redistest.Start(t, redistest.Options{Topology: topology, Primaries: 1, Replicas: 1})
		primary, replica := r.Nodes()[0], r.Nodes()[1]
		conn := connect(t, r.URL(), defaultOptions)
		requireResult(t, conn, durableIncr, "k", 1)
		replica.Kill()
		require.ErrorIs(t, tryCall(t, conn, durableIncr, "unconfirmed"), apierror.TooFewReplicas)
		wait.Until(t, "the grace period has ended", func() bool {
			state := conn.getPrimary("k").replicaState.Load()
			return state.requestedAt.Sub(state.replicaLostAt) > replicaLossGracePeriod
		})

		startedLater := connect(t, r.URL(), defaultOptions)
		for _, conn := range []*Conn{conn, startedLater} {
			err := tryCall(t, conn, durableIncr, "k")
			require.ErrorIs(t, err, apierror.TooFewReplicas)
			require.ErrorContains(t, err, replica.Addr())
			require.ErrorContains(t, err, "--min-replicas 0")
			require.False(t, conn.CanConfirmWrites("k"))
			require.True(t, conn.IsReady())
			requireResult(t, conn, get, "k", "1")
			require.NoError(t, tryCall(t, conn, incr, "other"))
			require.NoError(t, tryCall(t, conn, testLibrary.NewFunction("incr", PreferDurable), "other"))
		}
		requireResult(t, connect(t, r.URL(), Options{MinReplicas: 0}), durableIncr, "k", 2)
		requireResult(t, connect(t, r.URL(), relaxedOptions), durableIncr, "k", 3)

		require.NoError(t, replica.Restart())
		if topology == redistest.Sentinel {
			startReplication(t, replica, primary)
		}
		require.NoError(t, primary.WaitForReplicas(1))
		requireResult(t, conn, durableIncr, "k", 4)
		require.True(t, conn.CanConfirmWrites("k"))
	})
}

// The old primary returns as a replica without the writes that it missed, and can then be promoted.
func TestMinReplicasAutoRejectsWritesWhileReplacedPrimaryIsDown(t *testing.T) {
	t.Parallel()
	runOnTopologies(t, failoverTopologies, func(t *testing.T, topology redistest.Topology) {
		r := redistest.Start(t, redistest.Options{Topology: topology, Replicas: 1})
		conn := connect(t, r.URL(), defaultOptions)
		oldPrimary := r.PrimaryOf("k")
		oldPrimary.Kill()
		require.NoError(t, r.Failover(oldPrimary))
		wait.Until(t, "the error names the old primary", func() bool {
			err := tryCall(t, conn, durableIncr, "k")
			require.Error(t, err)
			return errors.Is(err, apierror.TooFewReplicas) && strings.Contains(err.Error(), oldPrimary.Addr())
		})
		if topology == redistest.Cluster {
			require.NotEqual(t, r.PrimaryOf("k"), r.PrimaryOf("b"))
			require.False(t, conn.CanConfirmWrites("k"))
			wait.UntilEqual(t, true, func() bool { return conn.CanConfirmWrites("b") })
			requireResult(t, conn, durableIncr, "b", 1)
		}
	})
}

func TestMinReplicasAutoAssumesReplicaIfSentinelHidesList(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Topology: redistest.Sentinel})
	require.NoError(t, r.Sentinels()[0].Client().ACLSetUser(t.Context(), "default", "-sentinel|replicas").Err())
	conn := connect(t, r.URL(), defaultOptions)
	requireResult(t, conn, durableIncr, "k", 1)
	r.Nodes()[1].Kill()
	err := tryCall(t, conn, durableIncr, "k")
	require.ErrorIs(t, err, apierror.TooFewReplicas)
	require.ErrorContains(t, err, "+sentinel|replicas")
}

func TestCallRejectsWritesWhileOnlyReplicaIsHung(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Replicas: 1})
	conn := connect(t, r.URL(), defaultOptions)
	r.Nodes()[1].Pause()
	wait.UntilEqual(t, false, func() bool { return conn.CanConfirmWrites("k") })
	err := tryCall(t, conn, durableIncr, "k")
	require.ErrorIs(t, err, apierror.TooFewReplicas)
	require.ErrorContains(t, err, r.Nodes()[1].Addr())
	requireResult(t, conn, get, "k", nil)
}

func TestCallSucceedsWhileOneOfTwoReplicasIsHungOrDown(t *testing.T) {
	t.Parallel()
	r := redistest.Start(t, redistest.Options{Topology: redistest.Sentinel, Replicas: 2})
	conn := connect(t, r.URL(), defaultOptions)
	r.Nodes()[2].Pause()
	requireResult(t, conn, durableIncr, "k", 1)
	r.Nodes()[2].Kill()
	requireResult(t, conn, durableIncr, "k", 2)
}
