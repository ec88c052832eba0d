package settle

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/storetest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

type fixture struct {
	*storetest.Fixture
	settler *Settler
	group   *store.Group
}

// newFixture returns a group with two messages, in a topic without history.
func newFixture(t *testing.T, config *leatv1.GroupConfig) *fixture {
	t.Parallel()
	f := &fixture{Fixture: storetest.Start(t, redistest.Options{})}
	trimmer := maintenance.NewTrimmer(f.Store, f.Catalog,
		maintenance.NewPromoter(f.Store, f.Log), maintenance.NewExpirer(f.Store, f.Catalog, f.Log), f.Log)
	storetest.RunTask(t, trimmer.Run)
	f.settler = New(f.Store, f.Catalog, trimmer)
	f.ConfigureTopic(&leatv1.TopicConfig{History: durationpb.New(0)})
	f.group = f.ConfigureGroup(config).Partitions[0]
	f.AppendMessages(f.group.Partition, &leatv1.Message{Data: []byte("dead")}, &leatv1.Message{Data: []byte("retry")})
	return f
}

// failTokens makes the first message a dead letter and delays the second. It reports whether each token was current.
func (f *fixture) failTokens(tokens []ident.Token, reason string) []bool {
	failures := []*store.Failure{
		{Token: tokens[0], RetryDecision: store.RetryDecision{Attempts: 1, IsDead: true}, Reason: reason},
		{Token: tokens[1], RetryDecision: store.RetryDecision{Attempts: 1, Delay: time.Hour}, Reason: reason},
	}
	require.NoError(f.T, f.settler.Fail(f.T.Context(), f.group, failures, false))
	return []bool{failures[0].WasCurrent, failures[1].WasCurrent}
}

func (f *fixture) requireDeadLetterAndRetry(expectedReason string) {
	f.T.Helper()
	letters, err := f.Store.ListDeadLetters(f.T.Context(), f.group, 0, 10)
	require.NoError(f.T, err)
	require.Len(f.T, letters, 1)
	require.EqualValues(f.T, "dead", letters[0].Message.Data)
	require.Equal(f.T, expectedReason, letters[0].Reason)
	stats := f.GetGroupStats(f.group)
	require.EqualValues(f.T, 1, stats.GetRetrying())
	require.Zero(f.T, stats.GetInFlight()+stats.GetDropped())
}

func (f *fixture) trimAndCountMessages() int64 {
	_, _, err := f.Store.Trim(f.T.Context(), f.group.Partition, f.group.Limits)
	require.NoError(f.T, err)
	return f.GetPartitionStats(f.group.Partition).GetMessages()
}

func TestFailCopiesMessagesOutOfLog(t *testing.T) {
	f := newFixture(t, &leatv1.GroupConfig{})
	tokens, reason := f.LeaseMessages(f.group, 2, time.Hour), strings.Repeat("r", 2*maxReferenceReasonBytes)
	require.Equal(t, []bool{true, true}, f.failTokens(tokens, reason))
	wait.UntilEqual(t, 0, f.trimAndCountMessages)
	f.requireDeadLetterAndRetry(reason)

	require.Equal(t, []bool{false, false}, f.failTokens(tokens, "a second call, whose log entries no longer exist"))
	f.requireDeadLetterAndRetry(reason)
}

func TestFailKeepsLogReferencesWhileRedisIsFull(t *testing.T) {
	f := newFixture(t, &leatv1.GroupConfig{})
	tokens, reason := f.LeaseMessages(f.group, 2, time.Hour), strings.Repeat("r", 2*maxReferenceReasonBytes)
	require.NoError(t, f.Redis.Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	require.Equal(t, []bool{true, true}, f.failTokens(tokens, reason))
	require.EqualValues(t, 2, f.trimAndCountMessages())
	f.requireDeadLetterAndRetry(reason[:maxReferenceReasonBytes])
}

func TestTruncateTextKeepsValidUTF8(t *testing.T) {
	require.Equal(t, "a", truncateText("aé", 2))
	require.Equal(t, "aé", truncateText("aé", 3))
}
