// Package httpserver runs the broker's HTTP port: the probes, TLS, and the Host check in front of the handlers that
// other transports provide. It imports nothing of the broker.
package httpserver

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

const errorLogInterval = time.Minute

// Options configures a Server.
type Options struct {
	// CheckReady returns the reason why /readyz must fail, or nil.
	CheckReady func() error
	// AllowedHosts are the names, besides localhost and IP addresses, that the Host header may have.
	AllowedHosts []string
	// TLSConfig applies to a TCP listener. Nil disables TLS.
	TLSConfig *tls.Config
	Logger    *slog.Logger
}

// Server is an HTTP server with /healthz and /readyz.
type Server struct {
	options Options
	mux     *http.ServeMux
	http    *http.Server
}

// New returns a server that accepts requests once Serve is called.
func New(options Options) *Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := options.CheckReady(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	errorLog := &errorLogWriter{log: options.Logger, warnings: rate.Sometimes{Interval: errorLogInterval}}
	return &Server{options: options, mux: mux, http: &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          log.New(errorLog, "", 0),
	}}
}

// Handle registers handler for an http.ServeMux pattern, behind the Host check.
func (s *Server) Handle(pattern string, handler http.Handler) {
	s.mux.Handle(pattern, checkHost(s.options.AllowedHosts, handler))
}

// Serve accepts connections on listener until Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	if s.options.TLSConfig != nil && listener.Addr().Network() == "tcp" {
		listener = tls.NewListener(listener, s.options.TLSConfig)
	}
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown rejects new requests, and waits for running ones. When ctx is done, it closes their connections.
func (s *Server) Shutdown(ctx context.Context) {
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}

// errorLogWriter receives the log of net/http. Any client can cause a TLS handshake error, so those are logged at
// Debug. Other lines, such as accept errors and handler panics, are rate-limited warnings.
type errorLogWriter struct {
	log      *slog.Logger
	warnings rate.Sometimes
}

func (w *errorLogWriter) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	level := slog.LevelDebug
	if !strings.Contains(text, "TLS handshake error") {
		w.warnings.Do(func() { level = slog.LevelWarn })
	}
	w.log.Log(context.Background(), level, "HTTP server error", "error", text)
	return len(line), nil
}
