// Command order-timeout closes orders that are not paid within 30 minutes. It demonstrates delayed
// messages, Cancel, retries and dead letters. It starts its own broker, so it needs only
// redis-server on PATH. To run it with a short timeout:
//
//	go run ./examples/order-timeout -pay-within 2s
//
// shop.go has the application code, and scenarios.go calls it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/server"
)

func main() {
	paymentTimeout := flag.Duration("pay-within", 30*time.Minute, "how long an order may stay unpaid")
	flag.Parse()
	startedAt := time.Now()
	err := run(*paymentTimeout, 500*time.Millisecond, func(format string, args ...any) {
		fmt.Printf("%5.1fs  %s\n", time.Since(startedAt).Seconds(), fmt.Sprintf(format, args...))
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(paymentTimeout, minBackoff time.Duration, logf func(string, ...any)) error {
	dataDir, err := os.MkdirTemp("", "order-timeout")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dataDir)
	config := server.DefaultConfig()
	config.Listen = []string{"127.0.0.1:0"}
	config.HTTPListen = "127.0.0.1:0"
	config.DataDir = dataDir
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	broker, err := server.New(config)
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return broker.Run(ctx) })
	tasks.Go(func() error {
		defer stop()
		if err := broker.WaitReady(ctx); err != nil {
			return err
		}
		leat, err := client.Connect(broker.Addr())
		if err != nil {
			return err
		}
		defer leat.Close()
		s := &shop{leat: leat, paymentTimeout: paymentTimeout, logf: logf, orders: map[string]orderState{}}
		return s.runScenarios(ctx, minBackoff)
	})
	return tasks.Wait()
}
