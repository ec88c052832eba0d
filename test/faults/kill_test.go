//go:build unix

package faults

import (
	"context"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestKillBrokerRedeliversItsLeasesWithin20Seconds(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Options{})
	target := brokertest.StartProcess(t, "--redis", redis.URL())
	survivor := brokertest.StartProcess(t, "--redis", redis.URL())
	const messageCount = 10
	messages := slices.Repeat([]*leatv1.Message{{Text: "job"}}, messageCount)
	_, err := target.Publish(t.Context(), &leatv1.PublishRequest{Topic: "jobs", Messages: messages})
	require.NoError(t, err)

	// receiveAll returns the ids of the messages, and leaves them in flight on an open stream.
	receiveAll := func(broker *brokertest.Process, expectedAttempt int32, timeout time.Duration) []string {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		t.Cleanup(cancel)
		request := &leatv1.SubscribeRequest{Topic: "jobs", Group: "workers", MaxInFlight: messageCount}
		stream, err := broker.Subscribe(ctx, request)
		require.NoError(t, err)
		ids := map[string]bool{}
		for len(ids) < messageCount {
			frame, err := stream.Recv()
			require.NoError(t, err)
			for _, delivery := range frame.GetDeliveries() {
				require.Equal(t, expectedAttempt, delivery.GetAttempt())
				ids[delivery.GetId()] = true
			}
		}
		return slices.Sorted(maps.Keys(ids))
	}
	inFlightIDs := receiveAll(target, 1, recoveryTimeout)
	target.Kill()
	killedAt := time.Now()
	require.Equal(t, inFlightIDs, receiveAll(survivor, 2, 20*time.Second))
	t.Log("redelivered after", time.Since(killedAt))
}

func TestKillOneOfTwoBrokersLosesNoMessage(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Options{})
	target := brokertest.StartProcess(t, "--redis", redis.URL())
	survivor := brokertest.StartProcess(t, "--redis", redis.URL())
	addrs := []string{target.Addr, survivor.Addr}
	workload := startLoad(t, load.Config{Addrs: addrs, Mixed: true, AckTimeout: time.Hour})
	subscriber := startBlockedSubscriber(t, workload, target)
	waitForMessages(t, workload, 2000)

	endFault := workload.BeginFault(historycheck.Disruption)
	target.Kill()
	subscriber.kill()
	waitForMessages(t, workload, 2000)
	requireRedeliveryWithoutViolation(t, finishLoad(t, workload))
	endFault()
}

func TestKillSubscribersLosesNoMessage(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartProcess(t)
	workload := startLoad(t, load.Config{Addrs: []string{broker.Addr}, Mixed: true, AckTimeout: time.Hour})
	activeWorker := workload.NewWorker(1, 100)
	activeWorker.ProcessingTime = 10 * time.Millisecond
	targets := []*subscriberProcess{
		startBlockedSubscriber(t, workload, broker),
		startSubscriber(t, workload, activeWorker),
	}
	for _, target := range targets {
		waitForMessages(t, workload, 2000)
		endFault := workload.BeginFault(historycheck.Disruption)
		target.kill()
		endFault()
	}
	waitForMessages(t, workload, 1000)
	requireRedeliveryWithoutViolation(t, finishLoad(t, workload))
}

func TestKillManagedRedisLosesNoMessage(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartProcess(t)
	// If Redis dies between storing a lease and replying, the lease may have to expire.
	workload := startLoad(t, load.Config{Addrs: []string{broker.Addr}, Mixed: true, AckTimeout: 5 * time.Second})
	endFault := workload.BeginFault(historycheck.Disruption)
	for range 2 {
		waitForMessages(t, workload, 2000)
		killManagedRedis(t, broker)
	}
	waitForMessages(t, workload, 1000)
	require.NoError(t, finishLoad(t, workload).Err())
	endFault()
}

// killManagedRedis sends SIGKILL to the broker's Redis, and waits until the broker has restarted it.
func killManagedRedis(t *testing.T, broker *brokertest.Process) {
	t.Helper()
	pid := requireManagedRedisPID(t, broker)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	wait.Until(t, "the managed Redis has restarted", func() bool { return broker.RedisPID() != pid })
}

// requireManagedRedisPID never returns 0, which kill(2) interprets as the caller's process group.
func requireManagedRedisPID(t *testing.T, broker *brokertest.Process) int {
	t.Helper()
	pid := broker.RedisPID()
	require.NotZero(t, pid, "the broker has not logged the process id of its Redis")
	return pid
}

// startBlockedSubscriber starts a subscriber that receives a frame from broker and never settles it,
// so that a kill always leaves messages in flight.
func startBlockedSubscriber(t *testing.T, workload *load.Load, broker *brokertest.Process) *subscriberProcess {
	t.Helper()
	worker := workload.NewWorker(0, 100)
	worker.Addrs = []string{broker.Addr}
	worker.ProcessingTime = time.Hour
	subscriber := startSubscriber(t, workload, worker)
	wait.Until(t, "the subscriber has a message in flight", subscriber.hasInFlight.Load)
	return subscriber
}

func requireRedeliveryWithoutViolation(t *testing.T, report *historycheck.Report) {
	t.Helper()
	require.NoError(t, report.Err())
	require.Positive(t, report.Duplicates, "no message was redelivered, so none was in flight at the kill")
}
