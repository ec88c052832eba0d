package topology

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/server"
)

func requireOneReplica(c *server.Config) { c.MinReplicas = 1 }

func TestPublishIsRefusedWithoutReplicaWhileSettlingContinues(t *testing.T) {
	t.Parallel()
	t.Run("min-replicas 1", func(t *testing.T) {
		t.Parallel()
		runOnTopologies(t, redistest.Topologies, func(t *testing.T, topology redistest.Topology) {
			exerciseReplicaOutage(t, topology, useRelaxedDurability, requireOneReplica)
		})
	})
	t.Run("default", func(t *testing.T) {
		t.Parallel()
		runOnTopologies(t, failoverTopologies, func(t *testing.T, topology redistest.Topology) {
			exerciseReplicaOutage(t, topology)
		})
	})
}

func exerciseReplicaOutage(t *testing.T, topology redistest.Topology, options ...func(*server.Config)) {
	r := redistest.Start(t, redistest.Options{Topology: topology, Primaries: 1, Replicas: 1})
	primary, replica := r.Nodes()[0], r.Nodes()[1]
	b := brokertest.Start(t, r.URL(), options...)
	mustCallRPC(t, b.Publish, newTopicRequest("t", "first", "second", "third"))
	s := subscribe(t, b, &leatv1.SubscribeRequest{Topic: "t", Group: "g", MaxInFlight: 1})
	first := s.receiveDelivery()
	acknowledge := func(broker *brokertest.Broker, delivery *leatv1.Delivery, expectedText string) {
		require.Equal(t, expectedText, string(delivery.GetData()))
		tokens := []string{delivery.GetAckToken()}
		mustCallRPC(t, broker.Ack, &leatv1.AckRequest{Topic: "t", Group: "g", AckTokens: tokens})
	}

	replica.Kill()
	wait.UntilEqual(t, 0, func() int32 { return mustCallRPC(t, b.GetStatus, &leatv1.GetStatusRequest{}).GetReplicas() })
	_, err := b.Publish(t.Context(), newTopicRequest("t", "refused"))
	requireCode(t, err, codes.Unavailable)
	require.ErrorContains(t, err, "--min-replicas")
	if topology != redistest.Single {
		require.ErrorContains(t, err, replica.Addr())
	}
	_, err = b.Cancel(t.Context(), &leatv1.CancelRequest{Topic: "t", Keys: []string{"k"}})
	requireCode(t, err, codes.Unavailable)
	_, err = b.PurgeTopic(t.Context(), &leatv1.PurgeTopicRequest{Topic: "t"})
	requireCode(t, err, codes.Unavailable)
	acknowledge(b, first, "first")
	acknowledge(b, s.receiveDelivery(), "second")
	s.requireTexts("third")

	// A broker that starts during the outage delivers and settles too.
	startedLater := brokertest.Start(t, r.URL(), options...)
	s.close()
	s = subscribe(t, startedLater, &leatv1.SubscribeRequest{Topic: "t", Group: "g"})
	acknowledge(startedLater, s.receiveDelivery(), "third")
	_, err = startedLater.Publish(t.Context(), newTopicRequest("t", "refused"))
	requireCode(t, err, codes.Unavailable)

	require.NoError(t, replica.Restart())
	if topology != redistest.Cluster {
		host, port, _ := strings.Cut(primary.Addr(), ":")
		require.NoError(t, replica.Client().Do(t.Context(), "replicaof", host, port).Err())
	}
	require.NoError(t, primary.WaitForReplicas(1))
	mustCallRPC(t, b.Publish, newTopicRequest("t", "fourth"))
	s.requireTexts("fourth")
}

// The old primary executes the settlement after the broker has moved to the new one. If the broker reported that as
// a success, the key would stay locked on the new primary until ack_timeout.
func TestSettleOnReplacedPrimaryLeavesNoKeyLocked(t *testing.T) {
	t.Parallel()
	for name, settle := range map[string]func(context.Context, *brokertest.Broker, []string) error{
		"Ack": func(ctx context.Context, b *brokertest.Broker, tokens []string) error {
			_, err := b.Ack(ctx, &leatv1.AckRequest{Topic: "t", Group: "g", AckTokens: tokens})
			return err
		},
		"Nack": func(ctx context.Context, b *brokertest.Broker, tokens []string) error {
			reject := leatv1.NackAction_NACK_ACTION_REJECT
			_, err := b.Nack(ctx, &leatv1.NackRequest{Topic: "t", Group: "g", AckTokens: tokens, Action: reject})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := redistest.Start(t, redistest.Options{Topology: redistest.Sentinel})
			oldPrimary, newPrimary := r.Nodes()[0], r.Nodes()[1]
			b := brokertest.Start(t, r.URL())
			mustCallRPC(t, b.ConfigureGroup, &leatv1.ConfigureGroupRequest{
				Topic: "t", Group: "g", Config: &leatv1.GroupConfig{AckTimeout: durationpb.New(time.Hour)},
			})
			idlePull := &leatv1.PullRequest{Topic: "idle", Group: "g", Wait: durationpb.New(250 * time.Millisecond)}
			mustCallRPC(t, b.Pull, idlePull)
			publishKeyed := func(text string) {
				messages := []*leatv1.Message{{Key: "k", Text: text}}
				mustCallRPC(t, b.Publish, &leatv1.PublishRequest{Topic: "t", Messages: messages})
			}
			// Like a client, retry a settlement that fails with UNAVAILABLE.
			settleWithRetry := func(delivery *leatv1.Delivery) (err error) {
				wait.Poll(wait.Timeout, func() bool {
					err = settle(t.Context(), b, []string{delivery.GetAckToken()})
					return status.Code(err) != codes.Unavailable
				})
				return err
			}
			worker := subscribe(t, b, &leatv1.SubscribeRequest{Topic: "t", Group: "g"})
			publishKeyed("warm-up")
			require.NoError(t, settleWithRetry(worker.receiveDelivery()))
			publishKeyed("first")
			first := worker.receiveDelivery()
			publishKeyed("second") // Its WAIT also replicates the lease of the first message.

			oldPrimary.Pause()
			settleResult := make(chan error, 1)
			go func() { settleResult <- settleWithRetry(first) }()
			sentinel := r.Sentinels()[0].Client()
			require.NoError(t, sentinel.Do(t.Context(), "sentinel", "failover", redistest.MasterName).Err())
			wait.Until(t, "the broker has subscribed on the new primary", func() bool {
				return len(newPrimary.Client().PubSubShardChannels(t.Context(), "*").Val()) > 0
			})
			// During this long poll of an idle group, the broker reconciles its consumers with the new primary.
			mustCallRPC(t, b.Pull, idlePull)
			oldPrimary.Resume()
			require.NoError(t, <-settleResult)

			for delivery := worker.receiveDelivery(); string(delivery.GetData()) != "second"; {
				if delivery != nil {
					require.NoError(t, settleWithRetry(delivery)) // a redelivery of the first message
				}
				delivery = worker.receiveDelivery()
			}
		})
	}
}
