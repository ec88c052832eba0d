package auth

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
)

var patternGenerator = rapid.StringMatching(`[ab*]{1,5}`)

func newSubscriber(patterns ...string) *Principal {
	rule := Rule{Callers: []string{"*"}}
	rule.Patterns[Subscribe] = patterns
	return (&Config{Rules: []Rule{rule}}).newPrincipal("token:test", time.Time{})
}

func TestHasPermissionAllowsPatternOnlyIfAllItsMatchesAreAllowed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		principal := newSubscriber(patternGenerator.Draw(t, "granted"))
		requestedPattern := patternGenerator.Draw(t, "requested")
		name := requestedPattern
		for strings.Contains(name, "*") {
			name = strings.Replace(name, "*", rapid.StringMatching(`[ab]{0,3}`).Draw(t, "expansion"), 1)
		}
		if principal.HasPermission(Subscribe, requestedPattern) {
			require.True(t, principal.HasPermission(Subscribe, name), name)
		}
	})
}

func TestGetInspectablePrefixesCoversEachInspectableNameOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		principal := newSubscriber(rapid.SliceOfN(patternGenerator, 1, 4).Draw(t, "granted")...)
		requestedPrefix := rapid.StringMatching(`[ab]{0,2}`).Draw(t, "prefix")
		name := requestedPrefix + rapid.StringMatching(`[ab]{0,4}`).Draw(t, "suffix")

		prefixes := principal.GetInspectablePrefixes(requestedPrefix)
		require.True(t, slices.IsSorted(prefixes))
		matchCount := 0
		for _, prefix := range prefixes {
			require.True(t, strings.HasPrefix(prefix, requestedPrefix))
			if strings.HasPrefix(name, prefix) {
				matchCount++
			}
		}
		if principal.HasPermission(Inspect, name) {
			require.Equal(t, 1, matchCount)
		}
	})
}
