package redistest

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy is one TCP address in front of a node, like the endpoint of a hosted service. It does not support TLS.
type Proxy struct {
	listener         net.Listener
	target           atomic.Pointer[Node]
	hiddenInfoFields []string
}

// StartProxy forwards connections to target until the test ends. The INFO replies of the proxy lack hiddenInfoFields.
func StartProxy(t testing.TB, target *Node, hiddenInfoFields ...string) *Proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(host, "0"))
	require.NoError(t, err)
	p := &Proxy{listener: listener, hiddenInfoFields: hiddenInfoFields}
	p.SetTarget(target)
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			tasks.Go(func() { p.forward(ctx, client) })
		}
	})
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		tasks.Wait()
	})
	return p
}

// URL returns the value for --redis, without credentials.
func (p *Proxy) URL() string { return "redis://" + p.listener.Addr().String() }

// SetTarget sends new connections to target. Existing connections stay on their node.
func (p *Proxy) SetTarget(target *Node) { p.target.Store(target) }

func (p *Proxy) forward(ctx context.Context, client net.Conn) {
	defer func() { _ = client.Close() }()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target.Load().Addr())
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var copiers sync.WaitGroup
	copiers.Go(func() {
		defer cancel()
		_, _ = io.Copy(server, client)
	})
	copiers.Go(func() {
		defer cancel()
		p.copyReplies(client, server)
	})
	<-ctx.Done()
	_ = server.Close()
	_ = client.Close()
	copiers.Wait()
}

// copyReplies overwrites the first letter of each hidden field, which keeps the length of the reply. It relies on
// loopback delivering an INFO reply in one read.
func (p *Proxy) copyReplies(client io.Writer, server io.Reader) {
	buffer := make([]byte, 64<<10)
	for {
		size, err := server.Read(buffer)
		if err != nil {
			return
		}
		for _, field := range p.hiddenInfoFields {
			if index := bytes.Index(buffer[:size], []byte("\n"+field+":")); index >= 0 {
				buffer[index+1] = '_'
			}
		}
		if _, err := client.Write(buffer[:size]); err != nil {
			return
		}
	}
}
