//go:build unix && long

package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/wait"
)

// faultProxy is a TCP proxy that injects network faults. Each method returns when its fault has ended.
type faultProxy struct {
	*toxiproxy.Proxy
	t *testing.T
}

func startFaultProxy(t *testing.T, upstream string) *faultProxy {
	t.Helper()
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(server, upstream, "127.0.0.1:0", upstream)
	require.NoError(t, proxy.Start())
	t.Cleanup(proxy.Stop)
	return &faultProxy{proxy, t}
}

// dropConnections closes every connection, and rejects new ones for duration.
func (p *faultProxy) dropConnections(duration time.Duration) {
	p.Stop()
	time.Sleep(duration)
	// The port is ephemeral, so an outgoing connection of any process may be using it.
	wait.Until(p.t, "the proxy listens again", func() bool { return p.Start() == nil })
}

// addLatency delays both directions by 20 to 180 ms, for duration.
func (p *faultProxy) addLatency(duration time.Duration) {
	for _, direction := range []string{"upstream", "downstream"} {
		p.addToxic("latency", direction, `{"latency": 100, "jitter": 80}`)
	}
	time.Sleep(duration)
	p.Toxics.ResetToxics(p.t.Context())
}

// dropResponses forwards requests but discards responses for duration, and then closes the
// connections. Writes are therefore stored with an unknown outcome.
func (p *faultProxy) dropResponses(duration time.Duration) {
	p.addToxic("timeout", "downstream", `{"timeout": 0}`)
	time.Sleep(duration)
	p.Toxics.ResetToxics(p.t.Context())
}

func (p *faultProxy) addToxic(toxicType, direction, attributes string) {
	_, err := p.Toxics.AddToxicJson(strings.NewReader(
		fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": %s}`, toxicType, direction, attributes)))
	require.NoError(p.t, err)
}
