// Package brokertest starts brokers for leat's own tests: in the test's process, or as a child
// process. It imports gen, leattest and server.
package brokertest

import (
	"testing"
	"time"

	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

// Broker is a broker in the test's process.
type Broker = leattest.Broker

// Start runs a broker on the Redis at redisURL, or on a managed Redis if redisURL is empty. Unless
// options change them, Durability is Safe, as in production, and DrainTimeout is 2 s.
func Start(tb testing.TB, redisURL string, options ...func(*server.Config)) *Broker {
	tb.Helper()
	return leattest.Start(tb, withTestDefaults(redisURL, options))
}

// Launch is like Start, for use without a testing.TB. The caller must call Stop.
func Launch(redisURL string, options ...func(*server.Config)) (*Broker, error) {
	return leattest.Launch(withTestDefaults(redisURL, options))
}

func withTestDefaults(redisURL string, options []func(*server.Config)) func(*server.Config) {
	return func(config *server.Config) {
		config.Redis = redisURL
		config.Durability = server.Safe
		config.DrainTimeout = 2 * time.Second
		for _, option := range options {
			option(config)
		}
	}
}
