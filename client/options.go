package client

import (
	"context"
	"crypto/tls"
	"log/slog"
	"time"

	"google.golang.org/grpc"
)

// Option is a setting for Connect.
type Option func(*options)

type options struct {
	tls                 *tls.Config
	allowPlaintextToken bool
	token               *tokenCredentials
	dialOptions         []grpc.DialOption
	logger              *slog.Logger
	retryTimeout        time.Duration
	heartbeatTimeout    time.Duration
	publishBufferBytes  int
}

// newOptions applies opts to the defaults, and validates the result.
func newOptions(opts []Option) (options, error) {
	o := options{
		logger:             slog.Default(),
		retryTimeout:       time.Minute,
		heartbeatTimeout:   25 * time.Second,
		publishBufferBytes: 8 << 20,
	}
	for _, opt := range opts {
		opt(&o)
	}
	switch {
	case o.retryTimeout <= 0:
		return o, newInvalidError("retry timeout must be greater than 0s, got %v", o.retryTimeout)
	case o.heartbeatTimeout <= 0:
		return o, newInvalidError("heartbeat timeout must be greater than 0s, got %v", o.heartbeatTimeout)
	case o.publishBufferBytes <= 0:
		return o, newInvalidError("publish buffer must be greater than 0 bytes, got %d", o.publishBufferBytes)
	}
	return o, nil
}

// WithTLS connects over TLS. An empty config trusts the system's certificate authorities; set
// RootCAs for a private CA, and Certificates to present a client certificate.
func WithTLS(config *tls.Config) Option {
	return func(o *options) { o.tls = config }
}

// WithToken sends a bearer token with every RPC.
func WithToken(token string) Option {
	return WithTokenSource(func(context.Context) (string, error) { return token, nil })
}

// WithTokenSource calls source for a bearer token before every RPC. Use it for tokens that expire;
// source should cache the token.
//
// If source fails before it has ever returned a token, the RPC fails with ErrUnauthenticated. A
// later failure is ErrUnavailable, so publishers and subscribers retry through an outage of the
// token issuer. A gRPC status error from source keeps its code.
func WithTokenSource(source func(context.Context) (string, error)) Option {
	return func(o *options) {
		o.token = nil
		if source != nil {
			o.token = &tokenCredentials{getToken: source}
		}
	}
}

// WithPlaintextToken allows sending a token to a remote host without TLS, which Connect otherwise
// rejects. Use it with a service mesh that encrypts the traffic.
func WithPlaintextToken() Option {
	return func(o *options) { o.allowPlaintextToken = true }
}

// WithLogger sets the logger for reconnects, handler panics and failed settlements. The default is
// slog.Default.
func WithLogger(logger *slog.Logger) Option {
	return func(o *options) { o.logger = logger }
}

// WithRetryTimeout sets how long a publish, ack or nack is retried while the broker is unavailable.
// The default is 1 minute. Keep it below the dedup_window of the topics, or a late retry may store
// a message twice.
func WithRetryTimeout(timeout time.Duration) Option {
	return func(o *options) { o.retryTimeout = timeout }
}

// WithHeartbeatTimeout sets how long a stream may receive no frame before it is reopened. The
// default is 25 s; an idle stream receives a heartbeat every 10 s.
func WithHeartbeatTimeout(timeout time.Duration) Option {
	return func(o *options) { o.heartbeatTimeout = timeout }
}

// WithPublishBuffer sets how many bytes of unconfirmed messages the client buffers before
// publishing blocks. The default is 8 MiB.
func WithPublishBuffer(bytes int) Option {
	return func(o *options) { o.publishBufferBytes = bytes }
}

// WithDialOptions adds gRPC dial options, such as a stats handler or a dialer.
func WithDialOptions(opts ...grpc.DialOption) Option {
	return func(o *options) { o.dialOptions = append(o.dialOptions, opts...) }
}
