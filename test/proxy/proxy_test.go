//go:build long

// Package proxy_test restarts brokers behind HAProxy, configured by deploy/haproxy.cfg. It may import client, gen
// and testutil.
package proxy_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

const (
	restartCount = 6
	workerCount  = 3
	// One message in slowJobInterval takes slowJobDuration, so that handlers are running during every restart.
	slowJobInterval = 200
	slowJobDuration = time.Second
)

func TestRollingRestartBehindHAProxyLosesAndDuplicatesNothing(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	redis := redistest.Start(t, redistest.Options{})
	brokers := []*brokertest.Process{
		brokertest.StartProcess(t, "--redis", redis.URL()),
		brokertest.StartProcess(t, "--redis", redis.URL()),
	}
	proxy := startHAProxy(t, brokers[0], brokers[1])

	// No fault is declared, so the checker reports any redelivery as a violation.
	workload, err := load.Start(
		ctx,
		load.Config{
			Addrs:       []string{proxy},
			Topic:       "orders",
			Groups:      []string{"billing"},
			WorkerCount: -1,
			Rate:        1000,
			BatchSize:   10,
		},
	)
	require.NoError(t, err)
	defer workload.Stop()
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	for range workerCount {
		workers.Go(func() {
			assert.NoError(t, runWorker(ctx, proxy, workload.History))
		})
	}

	for restartIndex := 0; ; restartIndex++ {
		wait.Until(t, "both brokers serve Publish and Ack",
			func() bool { return hasServedPublishAndAck(brokers[0]) && hasServedPublishAndAck(brokers[1]) })
		require.NoError(t, workload.WaitForMessages(ctx, 1000))
		if restartIndex == restartCount {
			break
		}
		brokers[restartIndex%2].Terminate()
		brokers[restartIndex%2].Restart()
	}
	report, err := workload.Finish(ctx)
	require.NoError(t, err)
	t.Log(report, workload.GetErrorCounts())
	assert.NoError(t, report.Err())
}

func runWorker(ctx context.Context, proxy string, history *historycheck.History) error {
	c, err := client.Connect(proxy)
	if err != nil {
		return err
	}
	defer c.Close()
	var handled atomic.Int64
	return c.Subscribe(ctx, "orders", "billing", func(_ context.Context, m *client.Message) error {
		delivery := &leatv1.Delivery{Id: m.ID, Key: m.Key, Data: m.Data}
		history.Observe(historycheck.NewObservation(time.Now(), historycheck.Delivered, 0, delivery))
		if handled.Add(1)%slowJobInterval == 0 {
			time.Sleep(slowJobDuration)
		}
		history.Observe(historycheck.NewObservation(time.Now(), historycheck.Acking, 0, delivery))
		return nil
	}, client.Concurrency(16))
}

// hasServedPublishAndAck reports whether broker has served a Publish and an Ack since it started.
func hasServedPublishAndAck(broker *brokertest.Process) bool {
	response, err := http.Get("http://" + broker.HTTPAddr + "/metrics")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body)
	return strings.Contains(string(metrics), `code="OK",method="Publish"`) &&
		strings.Contains(string(metrics), `code="OK",method="Ack"`)
}

// startHAProxy starts HAProxy on an inherited listening socket, and returns its address.
func startHAProxy(t *testing.T, a, b *brokertest.Process) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	socket, err := listener.File()
	require.NoError(t, err)
	defer socket.Close()

	haproxy := exec.CommandContext(t.Context(), "haproxy", "-db", "-f", "../../deploy/haproxy.cfg")
	haproxy.ExtraFiles, haproxy.Stderr = []*os.File{socket}, t.Output()
	haproxy.Env = []string{"FRONT=fd@3"}
	for name, broker := range map[string]*brokertest.Process{"A": a, "B": b} {
		_, probe, _ := net.SplitHostPort(broker.HTTPAddr)
		haproxy.Env = append(haproxy.Env, fmt.Sprintf("BROKER_%s=%s", name, broker.Addr),
			fmt.Sprintf("PROBE_%s=%s", name, probe))
	}
	require.NoError(t, haproxy.Start())
	t.Cleanup(func() { _ = haproxy.Wait() })
	return listener.Addr().String()
}
