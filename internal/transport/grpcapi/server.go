// Package grpcapi serves leat.v1, health checks and reflection over gRPC. It handles the wire format only: every
// request goes to a service.Session. It may import service, base and gen.
package grpcapi

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip" // registers the compressor, so that gzip requests are accepted
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/service"
	"github.com/leatmq/leat/internal/service/telemetry"
)

// Options configures a Server.
type Options struct {
	// TLSConfig applies to TCP connections. Nil disables TLS.
	TLSConfig *tls.Config
	// Metrics counts health and reflection calls. It may be nil.
	Metrics *telemetry.Metrics
	Logger  *slog.Logger
}

// Server is a gRPC server for one service.Service.
type Server struct {
	service     *service.Service
	grpc        *grpc.Server
	health      *health.Server
	readPermits *readPermitPool
}

// NewServer returns a server that accepts calls once Serve is called.
func NewServer(svc *service.Service, options Options) *Server {
	s := &Server{service: svc, health: health.NewServer(), readPermits: newReadPermitPool()}
	serverOptions := append(newTransportOptions(),
		grpc.ForceServerCodecV2(newCodec()),
		experimental.BufferPool(&s.readPermits.receiveBuffers))
	serverOptions = append(serverOptions, newInterceptorOptions(svc, options)...)
	if options.TLSConfig != nil {
		serverOptions = append(serverOptions, grpc.Creds(tcpOnlyTLS{credentials.NewTLS(options.TLSConfig)}))
	}
	s.grpc = grpc.NewServer(serverOptions...)
	s.grpc.RegisterService(s.newBrokerServiceDesc(), nil)
	s.grpc.RegisterService(s.newAdminServiceDesc(), nil)
	healthv1.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)
	s.updateHealth()
	return s
}

// newTransportOptions leaves MaxConcurrentStreams unset: with a limit, long-lived streams would starve the Acks on
// their own connection.
func newTransportOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(limits.MaxRequestBytes),
		grpc.MaxHeaderListSize(64 << 10),
		// Workers reuse their grown stacks. When all are busy, gRPC starts a goroutine for the call.
		grpc.NumStreamWorkers(256),
		// Static windows avoid the pings that size dynamic ones. The stream window bounds the buffered part of a
		// request that waits for a read permit; gRPC enlarges it once the request is being read.
		grpc.StaticStreamWindowSize(128 << 10),
		grpc.StaticConnWindowSize(16 << 20),
		grpc.ReadBufferSize(128 << 10),
		grpc.WriteBufferSize(128 << 10),
		// Timeout also sets TCP_USER_TIMEOUT, so an unacknowledged heartbeat detects an unreachable host. Frequent
		// pings would disconnect a single-threaded worker during a long job.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * time.Hour, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(
			keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
		// Shutdown waits for connections that have not finished their handshake.
		grpc.ConnectionTimeout(10 * time.Second),
		grpc.WaitForHandlers(true),
	}
}

// Serve accepts connections on listener until Shutdown. It may be called for several listeners concurrently.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.grpc.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Shutdown rejects new calls, and waits for running ones. When ctx is done, it cancels them.
func (s *Server) Shutdown(ctx context.Context) {
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
}

// tcpOnlyTLS skips TLS on Unix sockets.
type tcpOnlyTLS struct {
	credentials.TransportCredentials
}

func (c tcpOnlyTLS) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if conn.LocalAddr().Network() == "tcp" {
		return c.TransportCredentials.ServerHandshake(conn)
	}
	return insecure.NewCredentials().ServerHandshake(conn)
}
