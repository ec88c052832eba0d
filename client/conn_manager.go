package client

import (
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// connManager owns the client's connection. gRPC keeps using an established connection even if its
// broker is draining or unresponsive. connManager marks such a connection stale and dials the next
// address, which also lets a load balancer select another broker.
type connManager struct {
	targets     []string
	dialOptions []grpc.DialOption

	mu        sync.Mutex
	current   *connection // nil until the next RPC needs a connection
	dialCount int
	isClosed  bool
}

// connection is closed once it is stale and its last RPC has ended.
type connection struct {
	*grpc.ClientConn
	refCount int
}

// serviceConfig distributes clients over the brokers behind one DNS name.
const serviceConfig = `{"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]}`

func newConnManager(addr string, config options) (*connManager, error) {
	m := &connManager{dialOptions: buildDialOptions(config)}
	for target := range strings.SplitSeq(addr, ",") {
		target = strings.TrimSpace(target)
		if target == "" || strings.HasPrefix(target, "http://") || strings.HasPrefix(target, "https://") {
			return nil, newInvalidError("address must be host:port or unix:///path, got %q", addr)
		}
		if config.token != nil && config.tls == nil && !config.allowPlaintextToken && !isLocalTarget(target) {
			return nil, newInvalidError(
				"the token would be sent to %s unencrypted: use TLS, or allow a plaintext token", target)
		}
		m.targets = append(m.targets, target)
	}
	conn, err := m.acquireConn()
	if err != nil {
		return nil, err
	}
	m.releaseConn(conn)
	return m, nil
}

func buildDialOptions(config options) []grpc.DialOption {
	transportCredentials := insecure.NewCredentials()
	if config.tls != nil {
		transportCredentials = credentials.NewTLS(config.tls)
	}
	dialOptions := []grpc.DialOption{
		grpc.WithTransportCredentials(transportCredentials),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{})),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithDisableServiceConfig(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second, Timeout: 10 * time.Second}),
		// Static flow-control windows avoid gRPC's bandwidth estimation pings.
		grpc.WithStaticStreamWindowSize(4 << 20),
		grpc.WithStaticConnWindowSize(16 << 20),
	}
	if config.token != nil {
		dialOptions = append(dialOptions, grpc.WithPerRPCCredentials(config.token))
	}
	return append(dialOptions, config.dialOptions...)
}

func isLocalTarget(target string) bool {
	host, _, _ := net.SplitHostPort(target)
	return strings.HasPrefix(target, "unix:") || host == "localhost" || net.ParseIP(host).IsLoopback()
}

// acquireConn returns the current connection. The caller must pass it to releaseConn.
func (m *connManager) acquireConn() (*connection, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isClosed {
		return nil, ErrClosed
	}
	if m.current == nil {
		target := m.targets[m.dialCount%len(m.targets)]
		m.dialCount++
		conn, err := grpc.NewClient(target, m.dialOptions...)
		if err != nil {
			return nil, newInvalidError("invalid address %q: %v", target, err)
		}
		m.current = &connection{ClientConn: conn, refCount: 1} // m.current is a reference
	}
	m.current.refCount++
	return m.current, nil
}

func (m *connManager) releaseConn(conn *connection) {
	m.mu.Lock()
	conn.refCount--
	isUnused := conn.refCount == 0
	m.mu.Unlock()
	if isUnused {
		_ = conn.Close() // fails only if already closed
	}
}

// markStale makes later RPCs use a new connection, if conn is the current one.
func (m *connManager) markStale(conn *connection) {
	m.mu.Lock()
	isCurrent := conn != nil && m.current == conn
	if isCurrent {
		m.current = nil
	}
	m.mu.Unlock()
	if isCurrent {
		m.releaseConn(conn)
	}
}

func (m *connManager) close() {
	m.mu.Lock()
	m.isClosed = true
	conn := m.current
	m.mu.Unlock()
	m.markStale(conn)
}

// Invoke makes a unary RPC. It tries the next address only if the request was not sent.
func (m *connManager) Invoke(ctx context.Context, method string, request, response any, opts ...grpc.CallOption) error {
	for attempt := 1; ; attempt++ {
		conn, err := m.acquireConn()
		if err != nil {
			return err
		}
		var remotePeer peer.Peer
		err = conn.Invoke(ctx, method, request, response, append(opts, grpc.Peer(&remotePeer))...)
		code := status.Code(err)
		if code == codes.Unavailable || code == codes.DeadlineExceeded {
			m.markStale(conn)
		}
		m.releaseConn(conn)
		if code != codes.Unavailable || remotePeer.Addr != nil || attempt == len(m.targets) {
			return convertRPCError(err)
		}
	}
}

// NewStream exists to implement grpc.ClientConnInterface. A stream needs a reference to its
// connection, so openStream calls acquireConn instead.
func (*connManager) NewStream(
	context.Context, *grpc.StreamDesc, string, ...grpc.CallOption,
) (grpc.ClientStream, error) {
	return nil, status.Error(codes.Unimplemented, "connManager supports unary RPCs only")
}
