package broadcast

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/leatmq/leat/internal/base/ident"
)

func TestChannelFilterAcceptsEachMatchThroughExactlyOneSource(t *testing.T) {
	names, patterns := rapid.StringMatching(`[ab.]{1,4}`), rapid.StringMatching(`[ab.*]{1,4}`)
	rapid.Check(t, func(t *rapid.T) {
		requested := rapid.SliceOfN(patterns, 1, 4).Draw(t, "requested")
		classicPatterns := rapid.SliceOfN(patterns, 0, 3).Draw(t, "classicPatterns")
		channel := names.Draw(t, "channel")
		countCopies := func(patterns []string) int {
			for _, pattern := range patterns {
				if ident.Pattern(pattern).Match(channel) {
					return 1
				}
			}
			return 0
		}
		filter := newChannelFilter(requested)
		var shardedCount, classicCount int
		for _, key := range filter.listSources(classicPatterns) {
			s := source{sourceKey: key, hub: &Hub{options: Options{Classic: classicPatterns}}}
			switch {
			case !filter.accepts(key.route, channel):
			case key == sourceKey{routeDirect, channel}, key == sourceKey{routeMirror, getMirror(channel)}:
				shardedCount++
			case key.route == routeClassic && s.isFirstMatch(channel):
				classicCount++
			}
		}
		require.Equal(t, countCopies(requested), shardedCount)
		require.Equal(t, countCopies(requested)*countCopies(classicPatterns), classicCount)
	})
}
