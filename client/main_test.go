package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/server"
)

// The examples share one broker and one client.
var (
	ctx  = context.Background()
	addr string
	c    *client.Client
)

func TestMain(m *testing.M) {
	if err := errors.Join(runWithBroker(m), goleak.Find()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithBroker(m *testing.M) (err error) {
	dataDir, err := os.MkdirTemp("", "leat")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dataDir)
	config := newServerConfig()
	config.DataDir = dataDir
	broker, err := server.New(config)
	if err != nil {
		return err
	}
	brokerCtx, stopBroker := context.WithCancel(ctx)
	runErr := make(chan error, 1)
	go func() { runErr <- broker.Run(brokerCtx) }()
	defer func() {
		stopBroker()
		err = errors.Join(err, <-runErr)
	}()
	if err := broker.WaitReady(ctx); err != nil {
		return err
	}
	addr = broker.Addr()
	c, err = client.Connect(addr)
	if err != nil {
		return err
	}
	m.Run()
	return c.Close()
}

func newServerConfig() server.Config {
	config := server.DefaultConfig()
	config.Listen = []string{"127.0.0.1:0"}
	config.HTTPListen = "127.0.0.1:0"
	config.Logger = slog.New(slog.DiscardHandler)
	return config
}
