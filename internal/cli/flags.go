package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/cli/parse"
)

// defineParsedFlag defines a flag that stores the result of parseValue in target.
func defineParsedFlag[T any](flags *pflag.FlagSet, target *T, name, usage string, parseValue func(string) (T, error)) {
	flags.Func(name, usage, func(text string) (err error) {
		*target, err = parseValue(text)
		return err
	})
}

// startPosition is a position in a topic's log. At most one field is set.
type startPosition struct {
	start leatv1.Start
	time  time.Time
}

const startPositionUsage = "earliest, latest, a time, or a duration ago such as 15m"

func parseStartPosition(text string) (startPosition, error) {
	if start, err := parse.Enum[leatv1.Start](text); err == nil {
		return startPosition{start: start}, nil
	}
	timestamp, err := parseTimestamp(text)
	if err != nil && !errors.Is(err, parse.ErrNoTimeZone) {
		err = fmt.Errorf("%w, or earliest or latest", err)
	}
	return startPosition{time: timestamp}, err
}

// parseTimestamp parses a time, or a duration before now: 15m, -15m or "15 minutes ago".
func parseTimestamp(text string) (time.Time, error) {
	if age, err := parse.Duration(strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")); err == nil {
		return time.Now().Add(-age), nil
	}
	timestamp, err := parse.Time(text)
	if err != nil && !errors.Is(err, parse.ErrNoTimeZone) {
		err = fmt.Errorf("%w, or a duration ago such as 15m", err)
	}
	return timestamp, err
}

// addLimitFlag defines the --limit flag that getLimit reads.
func addLimitFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Uint64P("limit", "n", 0, "the maximum `number` of items to list (default all)")
	return cmd
}

// getLimit returns --limit, or 0 for no limit.
func (s *session) getLimit() uint64 {
	limit, _ := s.flags.GetUint64("limit")
	return limit
}

func (s *session) getPageSize() int32 {
	if limit := s.getLimit(); limit > 0 && limit < limits.MaxPageSize {
		return int32(limit)
	}
	return limits.MaxPageSize
}

// readFlags are the flags that subscribe and tail share.
type readFlags struct {
	from        startPosition
	maxMessages int64
	idleTimeout time.Duration
}

// defineFlags defines the flags. fromUsage is the beginning of the help text of --from.
func (r *readFlags) defineFlags(flags *pflag.FlagSet, fromUsage string) {
	defineParsedFlag(flags, &r.from, "from", fromUsage+": "+startPositionUsage+" (default earliest)",
		parseStartPosition)
	flags.Int64VarP(&r.maxMessages, "max-messages", "n", 0, "exit after this `number` of messages")
	defineParsedFlag(flags, &r.idleTimeout, "idle-timeout", "exit after being idle for this `duration`", parse.Duration)
}

func (r *readFlags) buildOptions() []client.ReadOption {
	options := []client.ReadOption{client.MaxMessages(r.maxMessages), client.IdleTimeout(r.idleTimeout)}
	if r.from.start == leatv1.Start_START_LATEST {
		options = append(options, client.FromLatest())
	}
	if !r.from.time.IsZero() {
		options = append(options, client.FromTime(r.from.time))
	}
	return options
}

// removeDuplicates returns the first occurrence of each of names, in order.
func removeDuplicates(names []string) (unique []string) {
	seen := map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			unique = append(unique, name)
		}
	}
	return unique
}
