package server

import (
	"log/slog"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCheckListenAddressAllowsOnlyLoopbackWithoutAuthentication(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	for host, isLoopback := range map[string]bool{
		"127.0.0.1": true, "127.0.0.2": true, "::1": true, "": false, "0.0.0.0": false, "::": false, "192.0.2.1": false,
	} {
		address := &net.TCPAddr{IP: net.ParseIP(host)}
		assert.Equal(t, isLoopback, checkListenAddress(Config{Logger: log}, address) == nil, host)
		assert.NoError(t, checkListenAddress(Config{AllowAnonymous: true}, address), host)
		authenticatedConfig := Config{Logger: log, Security: Security{Tokens: []Token{{}}}}
		assert.NoError(t, checkListenAddress(authenticatedConfig, address), host)
	}
}
