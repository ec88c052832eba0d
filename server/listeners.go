package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// listeners are a broker's bound addresses. http may be nil.
type listeners struct {
	grpc []net.Listener
	http net.Listener
}

func openListeners(ctx context.Context, config Config) (_ *listeners, err error) {
	bound := &listeners{}
	defer func() {
		if err != nil {
			bound.close()
		}
	}()
	for _, address := range config.Listen {
		listener, err := bindAddress(ctx, config, address)
		if err != nil {
			return nil, fmt.Errorf("listen %q: %w", address, err)
		}
		bound.grpc = append(bound.grpc, listener)
	}
	if config.HTTPListen != "" {
		if bound.http, err = bindAddress(ctx, config, config.HTTPListen); err != nil {
			return nil, fmt.Errorf("http-listen %q: %w", config.HTTPListen, err)
		}
	}
	return bound, nil
}

func (l *listeners) close() {
	for _, listener := range l.grpc {
		_ = listener.Close()
	}
	if l.http != nil {
		_ = l.http.Close()
	}
}

func bindAddress(ctx context.Context, config Config, address string) (net.Listener, error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		return bindUnixSocket(ctx, strings.TrimPrefix(path, "//"))
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, errors.New("the address must be HOST:PORT or unix:PATH")
	}
	// The name is resolved once, so that the checked address is the one that is bound.
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if err := checkListenAddress(config, resolved); err != nil {
		return nil, err
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
}

// checkListenAddress rejects a non-loopback address unless authentication or AllowAnonymous is configured.
func checkListenAddress(config Config, address *net.TCPAddr) error {
	switch {
	case address.IP.IsLoopback() || config.AllowAnonymous:
	case !config.Security.Enabled():
		return errors.New("a non-loopback address requires authentication: " +
			"set tokens, jwt-issuer or tls-client-ca, or --allow-anonymous if a service mesh authenticates callers")
	case config.Security.TLSCert == "":
		config.Logger.Warn("tls-cert is not set; tokens are sent unencrypted unless a service mesh provides TLS",
			"address", address)
	}
	return nil
}

// bindUnixSocket creates a Unix socket with mode 0660. It replaces a stale socket, such as that of a killed broker,
// but never a socket that accepts connections or another type of file.
func bindUnixSocket(ctx context.Context, path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path)
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if errors.Is(err, syscall.EINVAL) {
		return nil, fmt.Errorf("a Unix socket path must be at most about 100 bytes, got %d", len(path))
	} else if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o660); err != nil { //nolint:gosec // A sidecar shares its socket through a group.
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

// formatAddress returns the address of listener in the form that clients dial, or "" if listener is nil.
func formatAddress(listener net.Listener) string {
	switch {
	case listener == nil:
		return ""
	case listener.Addr().Network() == "unix":
		return "unix:" + listener.Addr().String()
	default:
		return listener.Addr().String()
	}
}
