//go:build linux && long

package limits

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// memoryLimit is the broker's RLIMIT_DATA. The process crashes if it needs more.
	memoryLimit = 1024 * mib
	// probeTopic is used only by requireRoundTrip.
	probeTopic = "probe"
)

// limitedBroker is a broker process under memoryLimit, with a dedicated Redis.
type limitedBroker struct {
	*brokertest.Process
	t     *testing.T
	redis *redistest.Redis
}

// startBroker starts a broker, and verifies at the end of the test that it still serves requests.
func startBroker(t *testing.T, args ...string) *limitedBroker {
	t.Helper()
	redis := redistest.Start(t, redistest.Options{})
	broker := &limitedBroker{brokertest.StartProcess(t, append(args, "--redis", redis.URL())...), t, redis}
	limit := &unix.Rlimit{Cur: memoryLimit, Max: memoryLimit}
	require.NoError(t, unix.Prlimit(broker.PID(), unix.RLIMIT_DATA, limit, nil))
	broker.requireRoundTrip()
	t.Cleanup(func() {
		broker.requireRoundTrip()
		process, err := procfs.NewProc(broker.PID())
		require.NoError(t, err)
		status, err := process.NewStatus()
		require.NoError(t, err)
		t.Logf("peak resident memory of the broker: %d MiB", status.VmHWM/mib)
	})
	return broker
}

// requireRoundTrip publishes, pulls and acknowledges one message.
func (b *limitedBroker) requireRoundTrip() {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	text := rand.Text()
	_, err := b.Publish(ctx, &leatv1.PublishRequest{Topic: probeTopic, Messages: []*leatv1.Message{{Text: text}}})
	require.NoError(b.t, err)
	response, err := b.Pull(ctx, &leatv1.PullRequest{Topic: probeTopic, Group: "g"})
	require.NoError(b.t, err)
	require.Len(b.t, response.GetDeliveries(), 1)
	delivery := response.GetDeliveries()[0]
	require.Equal(b.t, text, string(delivery.GetData()))
	_, err = b.Ack(ctx, &leatv1.AckRequest{Topic: probeTopic, Group: "g", AckTokens: []string{delivery.GetAckToken()}})
	require.NoError(b.t, err)
}

// openConnection returns a client on a new connection. Its streams have the minimum flow control
// window, so that unread data stays in the broker.
func (b *limitedBroker) openConnection() leatv1.BrokerServiceClient {
	conn, err := grpc.NewClient(b.Addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64*kib))
	require.NoError(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	return leatv1.NewBrokerServiceClient(conn)
}

func newIncompressibleMessages(count, payloadBytes int) []*leatv1.Message {
	messages := make([]*leatv1.Message, count)
	for i := range messages {
		messages[i] = &leatv1.Message{Data: make([]byte, payloadBytes)}
		_, _ = rand.Read(messages[i].Data)
	}
	return messages
}

func generateNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%x", i)
	}
	return names
}

func discardResponse[Response any](_ Response, err error) error { return err }
