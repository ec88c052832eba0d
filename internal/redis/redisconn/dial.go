package redisconn

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"syscall"
)

// dial connects to addr, and adds the connection to sockets unless that is nil.
func (t *target) dial(ctx context.Context, addr string, sockets *socketSet) (net.Conn, error) {
	network := "tcp"
	if strings.HasPrefix(addr, "/") {
		network = "unix"
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	if sockets != nil {
		conn = sockets.track(conn)
	}
	if t.tls == nil {
		return conn, nil
	}
	config := t.tls.Clone()
	if config.ServerName == "" {
		config.ServerName = t.getServerName(addr)
	}
	tlsConn := tls.Client(conn, config)
	if err := tlsConn.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return tlsSocket{tlsConn}, nil
}

// tlsSocket exposes SyscallConn, without which go-redis reuses a TLS connection that Redis has closed.
type tlsSocket struct{ *tls.Conn }

func (s tlsSocket) SyscallConn() (syscall.RawConn, error) {
	return s.NetConn().(syscall.Conn).SyscallConn()
}

// getServerName returns the name that the certificate of addr must have. A Cluster or a Sentinel often announces
// IP addresses for nodes whose certificates have the host name of the URL.
func (t *target) getServerName(addr string) string {
	host, urlHost := getHost(addr), getHost(t.addrs[0])
	if net.ParseIP(host) != nil && net.ParseIP(urlHost) == nil {
		return urlHost
	}
	return host
}

func getHost(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}
