package service

import (
	"context"
	"crypto/x509"
	"net/http"
	"net/netip"
	"strings"

	"github.com/leatmq/leat/internal/service/auth"
	"github.com/leatmq/leat/internal/service/quota"
	"github.com/leatmq/leat/internal/service/telemetry"
)

// localPeerName identifies every caller that has no IP address.
const localPeerName = "local"

// Call describes the origin of a request. Each transport fills it in from its own headers and connection.
type Call struct {
	// Protocol names the transport in spans, such as "grpc" or "console".
	Protocol string
	// Method is the leat.v1 RPC, such as "Publish", under which a call is counted if it fails before it reaches a
	// Session method. It is empty if the transport does not map to one RPC.
	Method      string
	BearerToken string
	// PeerChain is the TLS client certificate chain, leaf first.
	PeerChain []*x509.Certificate
	// PeerAddress is the zero value for a Unix socket.
	PeerAddress netip.AddrPort
	Trace       telemetry.TraceHeaders
}

// NewHTTPCall returns the Call of an HTTP request, without Method and Trace.
func NewHTTPCall(protocol string, request *http.Request) Call {
	call := Call{Protocol: protocol, BearerToken: ParseBearerToken(request.Header.Get("Authorization"))}
	call.PeerAddress, _ = netip.ParseAddrPort(request.RemoteAddr) // fails for a Unix socket
	if request.TLS != nil {
		call.PeerChain = request.TLS.PeerCertificates
	}
	return call
}

// ParseBearerToken returns the token in the value of an authorization header, or "" if its scheme is not Bearer.
func ParseBearerToken(authorization string) string {
	if scheme, token, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func (c *Call) getCredential() auth.Credential {
	return auth.Credential{BearerToken: c.BearerToken, PeerChain: c.PeerChain}
}

// getPeerName returns the default name of the caller's consumers.
func (c *Call) getPeerName() string {
	if !c.PeerAddress.IsValid() {
		return localPeerName
	}
	return c.PeerAddress.String()
}

// Session is an authenticated caller's access to the broker, for the duration of one transport call. It has one
// method for each leat.v1 RPC. The methods are safe for concurrent use, and their errors are *apierror.Error.
type Session struct {
	service    *Service
	principal  *auth.Principal
	call       Call
	readPermit ReadPermit
}

// Authenticate verifies the credential of call. A transport calls it before it reads the request body.
func (s *Service) Authenticate(ctx context.Context, call Call) (*Session, error) {
	principal, err := s.authenticator.Authenticate(ctx, call.getCredential())
	if err != nil {
		return nil, s.RejectCall(ctx, call, err)
	}
	return &Session{service: s, principal: principal, call: call}, nil
}

// RejectCall records a call that fails with err before it reaches a Session method, and returns the error to send.
func (s *Service) RejectCall(ctx context.Context, call Call, err error) error {
	method, ok := methods[call.Method]
	if !ok {
		return s.convertError(ctx, call.Method, err)
	}
	ctx, observation := s.startObservation(ctx, method, &call)
	return s.finishObservation(ctx, observation, nil, err)
}

var systemPrincipal = auth.NewUnrestrictedPrincipal(quota.Limits{})

// SystemSession returns a session for the broker's own unary admin calls. It has every permission and no limits. Its
// calls are not measured, and their errors are returned unconverted.
func (s *Service) SystemSession() *Session { return &Session{service: s, principal: systemPrincipal} }

// CanInspect reports whether the caller may see the name, settings and statistics of topic.
func (s *Session) CanInspect(topic string) bool {
	return s.principal.HasPermission(auth.Inspect, topic)
}

// ReadPermit is a transport's reservation for a request that it has read, but that the memory budget does not cover
// yet.
type ReadPermit interface{ Release() }

// SetReadPermit hands permit to the next method call, which releases it once it has reserved the request's memory or
// failed to. No other method call may be running.
func (s *Session) SetReadPermit(permit ReadPermit) { s.readPermit = permit }

// getQuotaKey returns the name under which the caller's usage is tracked. Without authentication, each IP address is
// one caller.
func (s *Session) getQuotaKey() string {
	switch {
	case s.principal.Name() != "":
		return s.principal.Name()
	case s.call.PeerAddress.IsValid():
		return s.call.PeerAddress.Addr().String()
	default:
		return localPeerName
	}
}
