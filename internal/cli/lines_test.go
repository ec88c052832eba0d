package cli

import (
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/leatmq/leat/client"
)

func collectLines(t *testing.T, input io.Reader) (texts []string, lineNumbers []int64, err error) {
	t.Helper()
	appendBatch := func(messages []client.Message, batchLineNumbers []int64) error {
		for _, message := range messages {
			texts = append(texts, string(message.Data))
		}
		lineNumbers = append(lineNumbers, batchLineNumbers...)
		return nil
	}
	err = readLines(t.Context(), input, client.Message{}, false, appendBatch)
	return texts, lineNumbers, err
}

func TestReadLinesAcceptsCommonEncodingsAndLineEndings(t *testing.T) {
	t.Parallel()
	for name, content := range map[string]string{
		"LF":               "é \n\n b\n",
		"CRLF":             "é \r\n\r\n b\r\n",
		"byte-order mark":  "\uFEFFé \n\n b\n",
		"UTF-16":           "\xff\xfe\xe9\x00 \x00\r\x00\n\x00\n\x00 \x00b\x00",
		"no final newline": "é \n\n b",
		"blank lines":      "é \n \t\n b\n\n\n",
	} {
		texts, lineNumbers, err := collectLines(t, iotest.OneByteReader(strings.NewReader(content)))
		assert.NoError(t, err, name)
		assert.Equal(t, []string{"é ", " b"}, texts, name)
		assert.Equal(t, []int64{1, 3}, lineNumbers, name)
	}
}

func TestReadLinesDropsLineTruncatedByReadError(t *testing.T) {
	t.Parallel()
	readErr := errors.New("input/output error")
	texts, _, err := collectLines(t, io.MultiReader(strings.NewReader("complete\ntrunc"), iotest.ErrReader(readErr)))
	assert.Equal(t, []string{"complete"}, texts)
	assert.ErrorIs(t, err, readErr)
	assert.EqualError(t, err, "line 2: input/output error")
}

func TestReadLinesSendsLineWithoutWaitingForNext(t *testing.T) {
	t.Parallel()
	reader, writer := io.Pipe()
	go func() { _, _ = io.WriteString(writer, "first\n") }()
	closeInput := func([]client.Message, []int64) error { return writer.Close() }
	assert.NoError(t, readLines(t.Context(), reader, client.Message{}, false, closeInput))
}

// infiniteReader returns lines of 1,000 bytes, and counts the bytes read.
type infiniteReader struct{ byteCount atomic.Int64 }

func (r *infiniteReader) Read(buffer []byte) (int, error) {
	byteCount := copy(buffer, strings.Repeat(strings.Repeat("x", 999)+"\n", 100))
	r.byteCount.Add(int64(byteCount))
	return byteCount, nil
}

func TestReadLinesLimitsReadAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var input infiniteReader
		sendErr := errors.New("send failed")
		err := readLines(t.Context(), &input, client.Message{}, false, func([]client.Message, []int64) error {
			synctest.Wait() // The reader continues until its queue is full.
			return sendErr
		})
		assert.ErrorIs(t, err, sendErr)
		assert.LessOrEqual(t, input.byteCount.Load(), int64(16<<20))
	})
}
