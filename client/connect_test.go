package client_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

func newSocketAddr(t *testing.T) string {
	t.Helper()
	socketDir, err := os.MkdirTemp("", "leat") // t.TempDir may exceed the limit on a socket path
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(socketDir) })
	return "unix://" + filepath.Join(socketDir, "leat.sock")
}

func TestConnectFallsBackToNextAddress(t *testing.T) {
	t.Parallel()
	socketAddr := newSocketAddr(t)
	leattest.Start(t, func(config *server.Config) { config.Listen = append(config.Listen, socketAddr) })

	c := connectClient(t, socketAddr+".missing, "+socketAddr)
	_, err := c.Admin().GetStatus(t.Context(), &leatv1.GetStatusRequest{})
	require.NoError(t, err)
}

// Connect does no I/O, so these addresses are never dialed.
func TestConnectRejectsInvalidAddressAndPlaintextToken(t *testing.T) {
	t.Parallel()
	for _, addr := range []string{
		"", "127.0.0.1:1,", "http://127.0.0.1:1", "leat.invalid:1", "127.0.0.1:1,leat.invalid:1",
	} {
		_, err := client.Connect(addr, client.WithToken(shopToken))
		require.ErrorIs(t, err, client.ErrInvalid, "addr=%q", addr)
	}
	connectClient(t, "leat.invalid:1", client.WithToken(shopToken), client.WithPlaintextToken())
}
