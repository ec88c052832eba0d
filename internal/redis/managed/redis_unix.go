//go:build unix

package managed

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Redis is a running, supervised server.
type Redis struct {
	// URL is the server's address. It stays valid across restarts.
	URL string

	options    Options
	dir        *directory
	cancel     context.CancelFunc
	stopped    chan struct{}
	isDiskFull atomic.Bool
}

// Start returns once Redis has loaded its data and accepts commands. Redis then runs until Stop,
// even if ctx is cancelled.
func Start(ctx context.Context, options Options) (*Redis, error) {
	var err error
	options.Program, err = options.findProgram()
	if err != nil {
		return nil, err
	}
	r := &Redis{options: options, dir: &directory{}, stopped: make(chan struct{})}
	server, err := r.openAndStart(ctx)
	if err != nil {
		r.dir.close()
		return nil, fmt.Errorf("data-dir %s: %w", options.Dir, err)
	}
	r.URL = (&url.URL{Scheme: "unix", Path: r.dir.getSocketPath()}).String()
	ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go r.supervise(ctx, server)
	return r, nil
}

// Stop makes Redis fsync its data and exit, and unlocks the data directory.
func (r *Redis) Stop() {
	r.cancel()
	<-r.stopped
}

// IsDiskFull reports whether Redis is down because the disk of its data directory is full.
func (r *Redis) IsDiskFull() bool { return r.isDiskFull.Load() }

func (r *Redis) openAndStart(ctx context.Context) (*process, error) {
	if err := r.dir.open(ctx, r.options.Dir); err != nil {
		return nil, err
	}
	if err := importDataFile(ctx, r.options, r.dir); err != nil {
		return nil, err
	}
	return r.startServer(ctx)
}

func (r *Redis) startServer(ctx context.Context) (*process, error) {
	server, err := startProcess(ctx, r.options, r.dir, aofDirName)
	r.isDiskFull.Store(errors.Is(err, errDiskFull))
	if err != nil {
		return nil, err
	}
	r.options.Logger.Info("the managed Redis is up",
		"program", r.options.Program, "pid", server.cmd.Process.Pid, "dir", r.dir.path)
	return server, nil
}

// supervise restarts the server whenever it exits, until ctx is done.
func (r *Redis) supervise(ctx context.Context, server *process) {
	defer close(r.stopped)
	defer r.dir.close()
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval = 20 * time.Millisecond
	delays.MaxInterval = 5 * time.Second
	for server != nil {
		startedAt := time.Now()
		select {
		case <-ctx.Done():
			server.stop()
			return
		case <-server.exited:
		}
		exitErr := server.getExitError()
		r.isDiskFull.Store(errors.Is(exitErr, errDiskFull))
		r.options.Logger.Error("the managed Redis exited; restarting it", "error", exitErr)
		if time.Since(startedAt) > time.Second {
			delays.Reset()
		}
		server = r.restartServer(ctx, delays)
	}
}

// restartServer retries until the server starts. It returns nil if ctx is done first.
func (r *Redis) restartServer(ctx context.Context, delays backoff.BackOff) *process {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(delays.NextBackOff()):
		}
		server, err := r.startServer(ctx)
		if err == nil || ctx.Err() != nil {
			return server
		}
		r.options.Logger.Error("cannot restart the managed Redis; retrying", "dir", r.dir.path, "error", err)
	}
}
