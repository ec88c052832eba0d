package server_test

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

const (
	shopToken = "the-secret-of-the-shop"
	rootToken = "the-secret-of-the-operator"
)

func newShopRule(callers ...string) server.Rule {
	return server.Rule{Callers: callers, Publish: []string{"shop.*"}, Subscribe: []string{"shop.*"}}
}

// withStaticTokens configures shopToken for the names "shop.*", and rootToken for everything.
func withStaticTokens(config *server.Config) {
	config.Security.Tokens = []server.Token{{Name: "shop", Secret: shopToken}, {Name: "root", Secret: rootToken}}
	config.Security.Rules = []server.Rule{
		newShopRule("token:shop"),
		{Callers: []string{"token:root"}, Admin: []string{"*"}},
	}
}

// getStartupError runs a broker whose settings option has modified, and returns the error that it fails with.
func getStartupError(t *testing.T, option func(*server.Config)) error {
	t.Helper()
	config := server.DefaultConfig()
	config.Listen = []string{"127.0.0.1:0"}
	config.HTTPListen = ""
	config.DataDir = t.TempDir()
	config.Logger = slog.New(slog.DiscardHandler)
	option(&config)
	broker, err := server.New(config)
	if err == nil {
		err = broker.Run(newContext(t, ""))
	}
	require.Error(t, err, "the broker started")
	return err
}

// writeFile replaces a file atomically, as Kubernetes does, and returns its path.
func writeFile(t *testing.T, directory, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(directory, name)
	require.NoError(t, os.WriteFile(path+".new", content, 0o600))
	require.NoError(t, os.Rename(path+".new", path))
	return path
}

// dialBroker connects with TLS unless tlsConfig is nil.
func dialBroker(t *testing.T, address string, tlsConfig *tls.Config) *grpc.ClientConn {
	t.Helper()
	transportCredentials := insecure.NewCredentials()
	if tlsConfig != nil {
		transportCredentials = credentials.NewTLS(tlsConfig)
	}
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(transportCredentials))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// newContext returns a context with a timeout of wait.Timeout, and with token as its bearer token unless it is empty.
func newContext(t *testing.T, token string) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	t.Cleanup(cancel)
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

func publishMessages(ctx context.Context, conn *grpc.ClientConn, topic string, count int) error {
	request := &leatv1.PublishRequest{Topic: topic, Messages: slices.Repeat([]*leatv1.Message{{Text: "hello"}}, count)}
	_, err := leatv1.NewBrokerServiceClient(conn).Publish(ctx, request)
	return err
}

type subscribeStream = grpc.ServerStreamingClient[leatv1.SubscribeResponse]

// openStream subscribes, and waits for the first frame, which is NOTICE_READY.
func openStream(ctx context.Context, conn *grpc.ClientConn, request *leatv1.SubscribeRequest) (subscribeStream, error) {
	stream, err := leatv1.NewBrokerServiceClient(conn).Subscribe(ctx, request)
	if err == nil {
		_, err = stream.Recv()
	}
	return stream, err
}

func subscribeToChannel(t *testing.T, conn *grpc.ClientConn, token, channel string) subscribeStream {
	t.Helper()
	stream, err := openStream(newContext(t, token), conn, &leatv1.SubscribeRequest{Channels: []string{channel}})
	require.NoError(t, err)
	return stream
}

// receiveDelivery skips notices, and returns the first delivery.
func receiveDelivery(t *testing.T, stream subscribeStream) *leatv1.Delivery {
	t.Helper()
	for {
		frame, err := stream.Recv()
		require.NoError(t, err)
		if len(frame.GetDeliveries()) > 0 {
			return frame.GetDeliveries()[0]
		}
	}
}

// waitForStreamEnd discards frames, and returns the error that ends stream.
func waitForStreamEnd(stream subscribeStream) error {
	for {
		if _, err := stream.Recv(); err != nil {
			return err
		}
	}
}

func requireCode(t *testing.T, expected codes.Code, err error) {
	t.Helper()
	require.Equal(t, expected.String(), status.Code(err).String(), "error: %v", err)
}

// requireCredentialExpires checks that a stream and later calls fail once a short-lived credential has expired. If
// the credential expires before the stream is open, it retries with a longer lifetime.
func requireCredentialExpires(t *testing.T, issue func(expiryTime time.Time) (conn *grpc.ClientConn, token string)) {
	t.Helper()
	for lifetime := 2 * time.Second; ; lifetime *= 2 {
		expiryTime := time.Now().Add(lifetime).Truncate(time.Second)
		conn, token := issue(expiryTime)
		stream, err := openStream(newContext(t, token), conn, &leatv1.SubscribeRequest{Channels: []string{"shop.news"}})
		if err != nil && time.Now().After(expiryTime) && lifetime < 30*time.Second {
			continue
		}
		require.NoError(t, err)
		requireCode(t, codes.Unauthenticated, waitForStreamEnd(stream))
		require.False(t, time.Now().Before(expiryTime), "the stream ended before its credential expired")
		requireCode(t, codes.Unauthenticated, publishMessages(newContext(t, token), conn, "shop.a", 1))
		return
	}
}

// getHTTPStatus returns the status code of a GET request, or 0 if there is no response.
func getHTTPStatus(url string, tlsConfig *tls.Config) int {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// waitForReadiness waits until grpc.health.v1 and /readyz both report isReady, and checks that /healthz succeeds.
func waitForReadiness(t *testing.T, broker *leattest.Broker, isReady bool) {
	t.Helper()
	expectedHealth, expectedStatus := healthv1.HealthCheckResponse_NOT_SERVING, http.StatusServiceUnavailable
	if isReady {
		expectedHealth, expectedStatus = healthv1.HealthCheckResponse_SERVING, http.StatusOK
	}
	wait.Until(t, "the broker is "+expectedHealth.String(), func() bool {
		health, _ := healthv1.NewHealthClient(broker.Conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
		return health.GetStatus() == expectedHealth &&
			getHTTPStatus("http://"+broker.HTTPAddr+"/readyz", nil) == expectedStatus
	})
	require.Equal(t, http.StatusOK, getHTTPStatus("http://"+broker.HTTPAddr+"/healthz", nil))
}
