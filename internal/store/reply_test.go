package store

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/testutil/storecheck"
)

func TestStoreRejectsMalformedReply(t *testing.T) {
	f := startFixture(t)
	tokens := []ident.Token{{Position: ident.Position{Priority: ident.Normal}}}
	calls := map[string]func() error{
		"purge":   func() error { _, err := f.store.Purge(f.ctx, f.partition); return err },
		"release": func() error { _, err := f.store.Release(f.ctx, f.group, tokens, true); return err },
		"publish": func() error { _, err := f.store.Publish(f.ctx, f.partition, &Write{}); return err },
		"fetch": func() error {
			_, err := f.store.Fetch(f.ctx, f.group, []FetchRequest{{Consumer: firstConsumer}}, FetchOptions{})
			return err
		},
		"find_expired_leases": func() error { _, err := f.store.FindExpiredLeases(f.ctx, f.group); return err },
	}
	for _, test := range []struct{ function, reply string }{
		{"purge", `7`},
		{"purge", `{}`},
		{"purge", `{ 'ok', '', 1 }`},
		{"purge", `{ 'ok', '', 1, 'text' }`},
		{"release", `{ 'ok', '', 1, { 1, 0, 1 } }`},
		{"release", `{ 'ok', '', 1, { 0, 0 } }`},
		{"publish", `{ 'ok', '', 1, 0, 'unknown outcome' }`},
		{"publish", `{ 'ok', '', 1, 0, 'stored', 'short', 0, 0 }`},
		{"publish", `{ 'ok', '', 1, 0, 'duplicate', { 5, 'seven bytes' } }`},
		{"fetch", `{ 'ok', '', 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, '0-0', { 'short', 0 }, { {} } }`},
		{"find_expired_leases", `{ 'ok', '', 1, { { 'no name', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '' } } }`},
	} {
		source := "-- flags: allow-oom-variant\nreturn function() return " + test.reply + " end\n"
		overrides := map[string]string{"functions/" + test.function + ".lua": source}
		require.NoError(t, storecheck.LoadLibrary(f.ctx, f.redis, libraryName, overrides))
		err := calls[test.function]()
		require.ErrorIs(t, err, apierror.Internal, test)
		require.ErrorContains(t, err, test.function, test)
	}
}

func TestParseEventReadsSettledCounts(t *testing.T) {
	t.Parallel()
	expected := Event{
		Kind: Settled, Name: "workers", ConsumerID: "consume1",
		Generation: 7, SettledCount: 6, RemovedCount: 5, ProcessedCount: 4, FirstSerial: 3,
	}
	require.Equal(t, expected, parseEvent("settled workers consume1 7 6 1 5 4 3"))
}

func FuzzParseEvent(f *testing.F) {
	for _, line := range []string{"", "log 2", "settled", "settled g c 1 x -1", "future event with more words"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		kind, _, _ := strings.Cut(line, " ")
		require.EqualValues(t, kind, parseEvent(line).Kind)
	})
}

func FuzzWireReader(f *testing.F) {
	f.Add(uint64(0), "", uint(0))
	f.Add(uint64(1<<63), "\xff\xff\xff\xfftext", uint(9))
	f.Fuzz(func(t *testing.T, number uint64, text string, prefixLength uint) {
		encoded := string(appendText(appendUint(nil, number, 8), text))
		complete := wireReader{rest: encoded}
		require.Equal(t, number, complete.readUint(8))
		require.Equal(t, text, complete.readText())
		require.Zero(t, complete)

		truncated := wireReader{rest: encoded[:prefixLength%uint(len(encoded))]}
		truncated.readUint(8)
		truncated.readText()
		require.True(t, truncated.isTruncated)
	})
}
