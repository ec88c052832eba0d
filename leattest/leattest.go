// Package leattest starts a real broker with its own Redis for one test:
//
//	broker := leattest.Start(t)
//
// It needs redis-server or valkey-server on PATH, or the path of the executable in
// LEAT_TEST_REDIS. It may import only server and gen.
package leattest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/server"
)

// Broker is a running broker with clients of BrokerService and AdminService.
type Broker struct {
	leatv1.BrokerServiceClient
	leatv1.AdminServiceClient

	// Addr is the gRPC address, and HTTPAddr that of the probes and the console.
	Addr, HTTPAddr string
	// Conn is the clients' connection. It has no TLS and no credentials.
	Conn *grpc.ClientConn

	stop func() error
}

// Start returns a ready broker on free loopback ports, and stops it when the test ends. Its warnings are written to
// the test's log. Each of options may modify the settings, which are server.DefaultConfig with Relaxed durability and
// a DrainTimeout of 0.
func Start(tb testing.TB, options ...func(*server.Config)) *Broker {
	tb.Helper()
	b, err := startBroker(tb.Output(), options)
	if err != nil {
		tb.Fatalf("leattest: %v", err)
	}
	tb.Cleanup(func() {
		if err := b.stop(); err != nil {
			tb.Errorf("leattest: the broker failed: %v", err)
		}
	})
	return b
}

// Launch is Start for TestMain and for examples. The caller must call Stop.
func Launch(options ...func(*server.Config)) (*Broker, error) { return startBroker(os.Stderr, options) }

// Stop drains the broker, and returns once it has stopped. Calling it again does nothing.
func (b *Broker) Stop() { _ = b.stop() }

func startBroker(logOutput io.Writer, options []func(*server.Config)) (_ *Broker, err error) {
	dataDir, err := os.MkdirTemp("", "leattest-")
	if err != nil {
		return nil, err
	}
	b := &Broker{}
	ctx, cancel := context.WithCancel(context.Background())
	var runner errgroup.Group
	b.stop = sync.OnceValue(func() error {
		cancel()
		err := runner.Wait()
		if b.Conn != nil {
			_ = b.Conn.Close()
		}
		return errors.Join(err, os.RemoveAll(dataDir))
	})
	defer func() {
		if err != nil {
			b.Stop()
		}
	}()

	config := server.DefaultConfig()
	config.Listen = []string{"127.0.0.1:0"}
	config.HTTPListen = "127.0.0.1:0"
	config.DataDir = dataDir
	config.RedisServer = os.Getenv("LEAT_TEST_REDIS")
	config.Durability = server.Relaxed
	config.DrainTimeout = 0
	config.Logger = slog.New(slog.NewTextHandler(logOutput, &slog.HandlerOptions{Level: slog.LevelWarn}))
	for _, applyOption := range options {
		applyOption(&config)
	}
	brokerServer, err := server.New(config)
	if err != nil {
		return nil, err
	}
	runner.Go(func() error { return brokerServer.Run(ctx) })
	if err := brokerServer.WaitReady(ctx); err != nil {
		return nil, err
	}

	b.Addr = brokerServer.Addr()
	b.HTTPAddr = brokerServer.HTTPAddr()
	if b.Conn, err = grpc.NewClient(b.Addr, grpc.WithTransportCredentials(insecure.NewCredentials())); err != nil {
		return nil, err
	}
	b.BrokerServiceClient = leatv1.NewBrokerServiceClient(b.Conn)
	b.AdminServiceClient = leatv1.NewAdminServiceClient(b.Conn)
	return b, nil
}
