package service_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"google.golang.org/grpc/metadata"

	"github.com/leatmq/leat/server"
)

const secretSuffix = "-0123456789abcdef"

// withCallers enables authentication, with one static token and one rule for each name in rules.
func withCallers(rules map[string]server.Rule) func(*server.Config) {
	return func(config *server.Config) {
		for _, name := range slices.Sorted(maps.Keys(rules)) {
			rule := rules[name]
			rule.Callers = []string{"token:" + name}
			config.Security.Rules = append(config.Security.Rules, rule)
			token := server.Token{Name: name, Secret: name + secretSuffix}
			config.Security.Tokens = append(config.Security.Tokens, token)
		}
	}
}

// newCallerContext returns a context with the token that withCallers configures for name.
func newCallerContext(t *testing.T, name string) context.Context {
	return metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+name+secretSuffix)
}
