package broadcast

import (
	"slices"
	"strconv"
	"strings"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/redis/redisconn"
)

// Sharded Pub/Sub has no patterns, so each publish also goes to a mirror channel. A broker with pattern subscribers
// subscribes to mirrors and filters their messages. The first segment of a name selects its mirror, so "news.*" needs
// only one mirror and receives its channels in one order.
const (
	mirrorCount       = 16
	segmentSeparators = "._-:/"
	// mirrorPrefix cannot collide with a channel name, which may not contain "#".
	mirrorPrefix = "#mirror"
)

// getMirror returns the name of channel's mirror.
func getMirror(channel string) string {
	if end := strings.IndexAny(channel, segmentSeparators); end >= 0 {
		channel = channel[:end]
	}
	return formatMirrorName(redisconn.Slot(channel) % mirrorCount)
}

func formatMirrorName(index int) string { return mirrorPrefix + strconv.Itoa(index) }

// route is the kind of Redis subscription through which a message reaches this broker.
type route int

const (
	routeDirect  route = iota // SSUBSCRIBE to the channel
	routeMirror               // SSUBSCRIBE to its mirror
	routeClassic              // PSUBSCRIBE to a pattern of Options.Classic
)

// sourceKey identifies one Redis subscription.
type sourceKey struct {
	route route
	name  string
}

// channelFilter is the channel names and patterns of one subscriber.
type channelFilter struct {
	names    map[string]bool
	patterns []ident.Pattern
}

func newChannelFilter(channels []string) channelFilter {
	filter := channelFilter{names: map[string]bool{}}
	for _, channel := range channels {
		if pattern := ident.Pattern(channel); pattern.IsLiteral() {
			filter.names[channel] = true
		} else {
			filter.patterns = append(filter.patterns, pattern)
		}
	}
	return filter
}

// accepts reports whether the subscriber receives a message of channel that arrived through via. A channel that is
// subscribed by name arrives through routeDirect, so its mirrored copy is ignored.
func (f channelFilter) accepts(via route, channel string) bool {
	if via == routeDirect {
		return true
	}
	if f.names[channel] {
		return via == routeClassic
	}
	return slices.ContainsFunc(f.patterns, func(pattern ident.Pattern) bool { return pattern.Match(channel) })
}

// listSources returns, without duplicates, the Redis subscriptions that can carry a matching message.
func (f channelFilter) listSources(classicPatterns []string) (keys []sourceKey) {
	seen := map[sourceKey]bool{}
	add := func(via route, name string) {
		if key := (sourceKey{via, name}); !seen[key] {
			seen[key] = true
			keys = append(keys, key)
		}
	}
	for name := range f.names {
		add(routeDirect, name)
		if classicPattern, ok := findFirstMatch(classicPatterns, name); ok {
			add(routeClassic, classicPattern)
		}
	}
	for _, pattern := range f.patterns {
		if prefix, _, _ := strings.Cut(string(pattern), "*"); strings.ContainsAny(prefix, segmentSeparators) {
			add(routeMirror, getMirror(prefix))
		} else {
			for i := range mirrorCount {
				add(routeMirror, formatMirrorName(i))
			}
		}
		for _, classicPattern := range classicPatterns {
			add(routeClassic, classicPattern)
		}
	}
	return keys
}

// findFirstMatch returns the first of patterns that matches channel.
func findFirstMatch(patterns []string, channel string) (string, bool) {
	for _, pattern := range patterns {
		if ident.Pattern(pattern).Match(channel) {
			return pattern, true
		}
	}
	return "", false
}
