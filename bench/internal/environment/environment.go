// Package environment starts the server processes of one run, reads their resource usage and stops them.
// It reads /proc, so it requires Linux. It imports load and the broker's testutil/redistest.
package environment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leatmq/leat/bench/internal/load"
)

const pollInterval = time.Millisecond

// Environment holds the processes of one run. They start empty, and no other run uses them.
type Environment struct {
	Binaries
	Spec          load.Spec
	DataDirectory string
	ServeFlags    []string // additional flags of `leat serve`

	Broker      *Process        // leat or nats-server; nil if the candidate has no broker
	StartupTime time.Duration   // from the broker's start until it is ready
	Redis       []*redis.Client // one for each primary; empty if leat manages its own Redis

	redisPIDs []int
	cleanups  []func()
}

// New returns an environment with no running process.
func New(binaries Binaries, spec load.Spec) (*Environment, error) {
	directory, err := os.MkdirTemp("", "leat-bench-")
	if err != nil {
		return nil, err
	}
	e := &Environment{Binaries: binaries, Spec: spec, DataDirectory: directory}
	if spec.Profiled && e.CPUProfilePath == "" {
		e.CPUProfilePath = filepath.Join(directory, "cpu.pprof")
	}
	e.AddCleanup(func() { _ = os.RemoveAll(directory) })
	return e, nil
}

// AddCleanup registers a function for Close to call. Cleanups run in reverse order of registration.
func (e *Environment) AddCleanup(cleanup func()) { e.cleanups = append(e.cleanups, cleanup) }

// AddCloser registers closer for Close to close.
func (e *Environment) AddCloser(closer io.Closer) { e.AddCleanup(func() { _ = closer.Close() }) }

// Close stops every process and deletes its data.
func (e *Environment) Close() {
	for _, cleanup := range slices.Backward(e.cleanups) {
		cleanup()
	}
	e.cleanups = nil
}

// WaitUntil polls condition until it returns true or an error, or until ctx ends.
func WaitUntil(ctx context.Context, condition func() (bool, error)) error {
	for {
		if ok, err := condition(); ok || err != nil {
			return err
		}
		if err := Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// Sleep waits for duration, or returns the cause of ctx if it ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}

func listenOnLoopback(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
}

// findFreeAddrs returns two distinct loopback addresses that have no listener.
func findFreeAddrs(ctx context.Context) (clientAddr, httpAddr string, err error) {
	var addrs [2]string
	for i := range addrs {
		listener, listenErr := listenOnLoopback(ctx)
		if listenErr != nil {
			return "", "", fmt.Errorf("find a free port: %w", listenErr)
		}
		defer func() { err = errors.Join(err, listener.Close()) }()
		addrs[i] = listener.Addr().String()
	}
	return addrs[0], addrs[1], nil
}
