package pubsub

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

var validPushes = map[string]push{
	"+PONG\r\n":                      {kind: "PONG"},
	"-MOVED 1 h:2\r\n":               {kind: errorKind, errorCode: "MOVED", errorMessage: "1 h:2"},
	"*2\r\n$4\r\npong\r\n$0\r\n\r\n": {kind: "pong", payload: []byte{}},

	"*3\r\n$10\r\nssubscribe\r\n$1\r\nc\r\n:1\r\n": {kind: "ssubscribe", subscription: "c", channel: "c"},
	"*3\r\n$12\r\nsunsubscribe\r\n$-1\r\n:0\r\n":   {kind: "sunsubscribe"},
	"*3\r\n$8\r\nsmessage\r\n$1\r\nc\r\n$3\r\na\r\n\r\n": {
		kind: "smessage", subscription: "c", channel: "c", payload: []byte("a\r\n"),
	},
	"*4\r\n$8\r\npmessage\r\n$2\r\nc*\r\n$2\r\nc1\r\n$1\r\na\r\n": {
		kind: "pmessage", subscription: "c*", channel: "c1", payload: []byte("a"),
	},
}

var malformedPushes = []string{
	"\n", ":1\r\n", "*0\r\n", "*-1\r\n", "*5\r\n", "*x\r\n", "*1\r\n*1\r\n", "*1\r\n$\r\n",
	"*1\r\n$99999999999999999999\r\n",
}

func TestReadPushParsesEachReplyKind(t *testing.T) {
	for input, expected := range validPushes {
		actual, err := readPush(bufio.NewReader(strings.NewReader(input)))
		require.NoError(t, err, "%q", input)
		require.Equal(t, expected, actual, "%q", input)
	}
}

func TestReadPushRejectsMalformedAndTruncatedInput(t *testing.T) {
	for _, input := range malformedPushes {
		_, err := readPush(bufio.NewReader(strings.NewReader(input)))
		require.ErrorIs(t, err, errMalformedPush, "%q", input)
	}
	for input := range validPushes {
		for length := range len(input) {
			_, err := readPush(bufio.NewReader(strings.NewReader(input[:length])))
			require.Error(t, err, "%q", input[:length])
		}
	}
}

func TestReadPushDiscardsOnlyPayloadsOverLimit(t *testing.T) {
	for _, size := range []int{MaxPayloadBytes, MaxPayloadBytes + 1} {
		input := appendCommand(nil, "smessage", "c", strings.Repeat("x", size))
		reader := bufio.NewReader(bytes.NewReader(append(input, "+PONG\r\n"...)))
		message, err := readPush(reader)
		require.NoError(t, err)
		require.Equal(t, size > MaxPayloadBytes, message.oversized)
		require.Equal(t, message.oversized, message.payload == nil)
		next, err := readPush(reader)
		require.NoError(t, err)
		require.Equal(t, "PONG", next.kind)
	}
}

// FuzzReadPush checks that the result for arbitrary input does not depend on how the network splits it.
func FuzzReadPush(f *testing.F) {
	for input := range validPushes {
		f.Add([]byte(input + input))
	}
	for _, input := range malformedPushes {
		f.Add([]byte(input))
	}
	f.Add([]byte("*1\r\n$9223372036854775807\r\n"))
	readAll := func(input io.Reader) (pushes []push) {
		reader := bufio.NewReader(input)
		for {
			next, err := readPush(reader)
			if err != nil {
				return pushes
			}
			pushes = append(pushes, next)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		require.Equal(t, readAll(bytes.NewReader(input)), readAll(iotest.OneByteReader(bytes.NewReader(input))))
	})
}

func FuzzReadPushRoundTrip(f *testing.F) {
	f.Add("news.*", "news.eu", []byte("hello"))
	f.Add("", "\r\n", []byte("\r\n$1\r\n\x00\xff"))
	f.Fuzz(func(t *testing.T, pattern, channel string, payload []byte) {
		reader := bufio.NewReader(bytes.NewReader(appendCommand(nil, "pmessage", pattern, channel, string(payload))))
		actual, err := readPush(reader)
		require.NoError(t, err)
		expected := push{kind: "pmessage", subscription: pattern, channel: channel, payload: []byte(string(payload))}
		require.Equal(t, expected, actual)
		_, err = reader.ReadByte()
		require.ErrorIs(t, err, io.EOF)
	})
}
