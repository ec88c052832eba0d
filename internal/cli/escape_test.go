package cli

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/leatmq/leat/client"
)

func TestEscapeTextEscapesControlCharactersAndInvalidUTF8(t *testing.T) {
	t.Parallel()
	actual := escapeText("é注\x1b[2J\r\n\x7f\u009b\u202e\xff\uFFFD")
	assert.Equal(t, `é注\x1b[2J\r\n\x7f\u009b\u202e\xff`+"\uFFFD", actual)
}

func TestAppendJSONLineRoundTripsWithoutControlCharacters(t *testing.T) {
	t.Parallel()
	textPayloads := rapid.Map(rapid.String(), func(text string) []byte { return []byte(text) })
	payloads := rapid.OneOf(rapid.SliceOf(rapid.Byte()), textPayloads)
	rapid.Check(t, func(t *rapid.T) {
		expected := client.Message{Data: payloads.Draw(t, "data"), Key: rapid.String().Draw(t, "key"), ID: "id"}
		line, err := appendJSONLine(nil, newRecord(&expected))
		require.NoError(t, err)
		for _, text := range []string{strings.TrimSuffix(string(line), "\n"), escapeText(string(expected.Data))} {
			require.True(t, utf8.ValidString(text), "%q", text)
			require.False(t, strings.ContainsFunc(text, unicode.IsControl), "%q", text)
		}
		var actual client.Message
		require.NoError(t, parseRecord(line, &actual))
		require.Equal(t, string(expected.Data), string(actual.Data))
		require.Equal(t, expected.Key, actual.Key)
	})
}
