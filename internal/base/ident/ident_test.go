package ident

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/leatmq/leat/internal/base/apierror"
	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
)

func drawPosition(t *rapid.T) Position {
	return Position{
		Entry:     EntryID{rapid.Uint64().Draw(t, "ms"), rapid.Uint64().Draw(t, "seq")},
		Partition: rapid.Uint8().Draw(t, "partition"),
		Priority:  Priority(rapid.IntRange(1, 3).Draw(t, "priority")),
		Index:     rapid.Uint8().Draw(t, "index"),
	}
}

func drawToken(t *rapid.T) Token {
	return Token{
		Position: drawPosition(t),
		Serial:   rapid.Uint64().Draw(t, "serial"),
		Nonce:    rapid.Uint32().Draw(t, "nonce"),
		Salt:     rapid.Uint32().Draw(t, "salt"),
		Attempt:  rapid.Int32Min(0).Draw(t, "attempt"),
		Storage:  StorageKind(rapid.IntRange(0, 2).Draw(t, "storage")),
	}
}

func TestCheckNameAcceptsAnyScriptAndRejectsSeparators(t *testing.T) {
	for _, name := range []string{"orders", "a.b_c-d:e/f", "注文", "आदेश", strings.Repeat("n", MaxNameBytes)} {
		require.NoError(t, CheckName("topic", name))
	}
	invalidNames := []string{"", "a b", "a|b", "{a}", "a@b", "a*", "a\x00", "\xff", strings.Repeat("n", MaxNameBytes+1)}
	for _, name := range invalidNames {
		require.ErrorIs(t, CheckName("topic", name), apierror.InvalidName, "%q", name)
	}
}

func TestTokenEncoderRoundTripsIDsAndTokens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoder := TokenEncoder{Scope: NewScope("topic", "group")}
		var tokens []Token
		var texts []string
		for range rapid.IntRange(1, 4).Draw(t, "leases") {
			token := drawToken(t)
			for _, token.Index = range rapid.SliceOfN(rapid.Uint8(), 1, 5).Draw(t, "indexes") {
				id := ID{token.Position, rapid.Bool().Draw(t, "delayed")}
				require.Equal(t, id.String(), encoder.EncodeID(id))
				parsed, err := ParseID("id", id.String())
				require.NoError(t, err)
				require.Equal(t, id, parsed)
				tokens = append(tokens, token)
				texts = append(texts, encoder.EncodeToken(token))
			}
		}
		parsed, err := encoder.Scope.ParseTokens(texts)
		require.NoError(t, err)
		require.Equal(t, tokens, parsed)
	})
}

func TestParseTokensRejectsCorruptedTokenAndOtherScope(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoder := TokenEncoder{Scope: NewScope("ab", "c")}
		text := encoder.EncodeToken(drawToken(t))
		_, err := NewScope("a", "bc").ParseTokens([]string{text})
		require.ErrorIs(t, err, apierror.InvalidToken)

		changed := []byte(text)
		changed[rapid.IntRange(0, len(text)-1).Draw(t, "index")] ^= rapid.ByteRange(1, 255).Draw(t, "bits")
		_, err = encoder.Scope.ParseTokens([]string{text, string(changed)})
		require.ErrorIs(t, err, apierror.InvalidToken)
	})
}

func FuzzParseIDAcceptsOnlyCanonicalForm(f *testing.F) {
	for _, seed := range []string{"0n1-2.3", "255L18446744073709551615-0.0", "00n1-2.3", "256n1-2.3", "n", "0n1-2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := ParseID("id", text); err == nil {
			require.Equal(t, text, id.String())
		} else {
			require.ErrorIs(t, err, apierror.InvalidField)
		}
	})
}

func FuzzParseTokensReturnsValidPriorityAndStorage(f *testing.F) {
	encoder := TokenEncoder{Scope: NewScope("topic", "group")}
	f.Add(encoder.EncodeToken(Token{Priority: Normal, Index: 7, Serial: 9}), uint64(2))
	f.Add("", uint64(12))
	f.Fuzz(func(t *testing.T, text string, header uint64) {
		// A valid checksum lets the fuzzer reach the checks that follow it.
		prefix, checksum := encoder.Scope.appendEncoded(nil, []uint64{header, 1, 2, 3, 4, 5, header})
		for _, text := range []string{text, string(appendSuffix(prefix, checksum, 1))} {
			if tokens, err := encoder.Scope.ParseTokens([]string{text}); err == nil {
				require.Contains(t, []Priority{High, Normal, Low}, tokens[0].Priority)
				require.LessOrEqual(t, tokens[0].Storage, StoredAsRedrive)
			} else {
				require.ErrorIs(t, err, apierror.InvalidToken)
			}
		}
	})
}

func FuzzParseCursorRoundTrips(f *testing.F) {
	scope := NewScope("topic")
	cursor := Cursor{{Generation: 1, Logs: [3]LogCursor{{EntryID{2, 3}, 4, WholeEntry}}}, {Generation: 5}}
	parsed, ok := ParseCursor(scope, cursor.Encode(scope))
	require.True(f, ok)
	require.Equal(f, cursor, parsed)
	f.Add(cursor.Encode(scope))
	f.Add(scope.EncodeNumbers(1, 2))
	f.Fuzz(func(t *testing.T, text string) {
		if cursor, ok := ParseCursor(scope, text); ok {
			reparsed, _ := ParseCursor(scope, cursor.Encode(scope))
			require.Equal(t, cursor, reparsed)
			_, ok = ParseCursor(NewScope("other"), text)
			require.False(t, ok)
		}
	})
}

func FuzzPatternMatchAgreesWithRegexp(f *testing.F) {
	seeds := [][2]string{
		{"news.*", "news.a"}, {"a*a", "a"}, {"*a*b*", "xbxa"}, {"**", ""}, {"a*ab", "aab"}, {"a", "ab"},
	}
	for _, seed := range seeds {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		if pattern, err := ParsePattern("pattern", text); err == nil && CheckName("name", name+"x") == nil {
			reference := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") + "$")
			require.Equal(t, reference.MatchString(name), pattern.Match(name))
		}
	})
}
