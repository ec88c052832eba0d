// Package server runs a leat broker inside a Go program: pass a Config to New, and call Run. It contains only the
// wiring of the internal packages, and the order of their startup and shutdown.
package server

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leatmq/leat/internal/service"
	"github.com/leatmq/leat/internal/service/auth"
)

// shutdownTimeout is how long running calls may take to finish after the streams have drained.
const shutdownTimeout = 2 * time.Second

// Server is one broker. Run may be called once.
type Server struct {
	config        Config
	authenticator *auth.Authenticator
	listeners     *listeners

	// started is closed when the broker serves calls, or Run has failed with startErr.
	started  chan struct{}
	startErr error
}

// New validates config, and reads the certificates, tokens and keys that it names. It starts nothing.
func New(config Config) (*Server, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	authenticator, err := auth.New(config.Security.toAuthConfig(), config.Logger)
	if err != nil {
		return nil, err
	}
	return &Server{config: config, authenticator: authenticator, started: make(chan struct{})}, nil
}

// WaitReady blocks until Run serves calls, and returns Run's error if startup fails.
func (s *Server) WaitReady(ctx context.Context) error {
	select {
	case <-s.started:
		return s.startErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Addr returns the first bound gRPC address, as a target for grpc.NewClient. Call it after WaitReady.
func (s *Server) Addr() string { return formatAddress(s.listeners.grpc[0]) }

// HTTPAddr returns the bound HTTP address, or "" if Config.HTTPListen is empty. Call it after WaitReady.
func (s *Server) HTTPAddr() string { return formatAddress(s.listeners.http) }

// Run serves until ctx is done, and then drains: subscribers receive NOTICE_DRAIN and have Config.DrainTimeout to
// settle their in-flight deliveries. It returns nil after a graceful shutdown.
func (s *Server) Run(ctx context.Context) error {
	var once sync.Once
	finishStartup := func(err error) {
		once.Do(func() {
			s.startErr = err
			close(s.started)
		})
	}
	err := s.run(ctx, func() { finishStartup(nil) })
	finishStartup(err)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func (s *Server) run(ctx context.Context, onReady func()) (err error) {
	// Binding comes first, so that a port in use fails before Redis is started or modified.
	if s.listeners, err = openListeners(ctx, s.config); err != nil {
		return err
	}
	defer s.listeners.close()

	conn, closeRedis, err := openRedis(ctx, s.config)
	if err != nil {
		return err
	}
	defer closeRedis()

	// Background tasks outlive ctx, because the drain depends on them.
	backgroundCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	tasks, backgroundCtx := errgroup.WithContext(backgroundCtx)
	defer func() {
		cancel()
		if taskErr := tasks.Wait(); taskErr != nil && !errors.Is(taskErr, context.Canceled) {
			err = taskErr
		}
	}()
	tasks.Go(func() error { return conn.Run(backgroundCtx) })
	tasks.Go(func() error { s.authenticator.Run(backgroundCtx); return nil })

	components, componentTasks, err := newComponents(ctx, s.config, conn)
	if err != nil {
		return err
	}
	for _, task := range componentTasks {
		tasks.Go(func() error { return task(backgroundCtx) })
	}
	instruments := newInstrumentation(ctx, s.config)
	tasks.Go(func() error {
		<-backgroundCtx.Done()
		instruments.flushSpans(backgroundCtx)
		return nil
	})
	svc := service.New(components, service.Options{
		Authenticator: s.authenticator,
		Metrics:       instruments.metrics,
		Tracing:       instruments.tracing,
		Logger:        s.config.Logger,
		Version:       Version(),
	})
	tasks.Go(func() error { svc.Run(backgroundCtx); return nil })
	if err := applyTopicConfigs(ctx, svc.SystemSession(), s.config.Topics); err != nil {
		return err
	}

	servers := s.startTransports(backgroundCtx, tasks, svc, instruments)
	s.config.Logger.Info("ready", "grpc", s.Addr(), "http", s.HTTPAddr(), "version", Version())
	onReady()

	select {
	case <-ctx.Done():
	case <-backgroundCtx.Done():
	}
	s.drainAndShutDown(backgroundCtx, svc, servers)
	return nil
}

// drainAndShutDown keeps the transports open until the streams have ended, because a transport that is shutting down
// rejects the Acks that subscribers still have to send.
func (s *Server) drainAndShutDown(ctx context.Context, svc *service.Service, servers transportServers) {
	s.config.Logger.Info("draining", "timeout", s.config.DrainTimeout)
	servers.grpc.MarkNotServing()

	drainCtx, cancelDrain := context.WithTimeout(ctx, s.config.DrainTimeout)
	defer cancelDrain()
	svc.Drain(drainCtx)

	shutdownCtx, cancelShutdown := context.WithTimeout(ctx, shutdownTimeout)
	defer cancelShutdown()
	servers.grpc.Shutdown(shutdownCtx)
	servers.http.Shutdown(shutdownCtx)
	s.config.Logger.Info("drained")
}
