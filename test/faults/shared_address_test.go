//go:build unix && long

package faults

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// Hosted Redis puts a primary and its replica behind one DNS name. After a failover, new connections
// reach the new primary, while existing ones stay open to the node that is now a replica.
func TestFailoverBehindOneAddressMovesBrokerToNewPrimary(t *testing.T) {
	t.Parallel()
	d := startRedisDeployment(t, redistest.Single, 1)
	oldPrimary, newPrimary := d.redis.Nodes()[0], d.redis.Nodes()[1]
	var upstream atomic.Pointer[redistest.Node]
	upstream.Store(oldPrimary)
	broker := d.addBroker("--redis", "redis://"+startSwitchingProxy(t, &upstream))
	workload := startLoad(t, load.Config{Addrs: d.listBrokerAddrs(), Mixed: true, Rate: 200, BatchSize: 10})
	waitForMessages(t, workload, 500)

	endFault := workload.BeginFault(historycheck.Failover)
	require.NoError(t, oldPrimary.Client().Do(t.Context(), "FAILOVER").Err())
	require.NoError(t, newPrimary.WaitForReplicas(1))
	upstream.Store(newPrimary)
	waitForMessages(t, workload, 1000)
	wait.UntilEqual(t, http.StatusOK, func() int { return getReadinessStatus(t, broker) })
	endFault()
	require.NoError(t, finishLoad(t, workload).Err())

	// The old primary has no replica, so a broker that counted its replicas would not wait for any.
	request := &leatv1.PublishRequest{Topic: "probe", Messages: []*leatv1.Message{{Text: "probe"}}}
	_, err := broker.Publish(t.Context(), request)
	require.NoError(t, err)
	oldPrimary.Pause()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err = broker.Publish(ctx, request)
	require.Contains(t, []codes.Code{codes.Unavailable, codes.DeadlineExceeded}, status.Code(err),
		"a publish must not be confirmed while the new primary's only replica is paused")
}

func getReadinessStatus(t *testing.T, broker *brokertest.Process) int {
	t.Helper()
	response, err := http.Get("http://" + broker.HTTPAddr + "/readyz")
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// startSwitchingProxy forwards each new connection to the current upstream, and returns its own
// address. Unlike Toxiproxy, it keeps existing connections open when upstream changes.
func startSwitchingProxy(t *testing.T, upstream *atomic.Pointer[redistest.Node]) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var goroutines sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		goroutines.Wait()
	})
	copyAndClose := func(destination, source net.Conn) {
		_, _ = io.Copy(destination, source)
		_ = destination.Close()
	}
	goroutines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", upstream.Load().Addr())
			if err != nil {
				_ = client.Close()
				continue
			}
			goroutines.Go(func() { copyAndClose(server, client) })
			goroutines.Go(func() { copyAndClose(client, server) })
		}
	})
	return listener.Addr().String()
}
