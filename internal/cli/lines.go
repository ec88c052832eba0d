package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/leatmq/leat/client"
)

const (
	// maxLineBytes fits a message of 1 MiB in which JSON escapes every byte.
	maxLineBytes = 7 << 20

	// A batch is full at either limit. Merging two batches gives at most twice the limit plus one line.
	maxBatchLines = 2048
	maxBatchBytes = 512 << 10
	// maxQueuedBatches limits how far reading runs ahead of publishing.
	maxQueuedBatches = 16
	// attributeOverheadBytes approximates the protobuf framing of one attribute.
	attributeOverheadBytes = 7
)

// lineBatch is the messages of consecutive input lines.
type lineBatch struct {
	messages    []client.Message
	lineNumbers []int64
	byteCount   int
}

func (b *lineBatch) isFull() bool {
	return len(b.messages) >= maxBatchLines || b.byteCount >= maxBatchBytes
}

func (b *lineBatch) appendBatch(next lineBatch) {
	b.messages = append(b.messages, next.messages...)
	b.lineNumbers = append(b.lineNumbers, next.lineNumbers...)
	b.byteCount += next.byteCount
}

// readLines converts each line of input to a message with the defaults of template, and calls send with one batch at
// a time, in order, while it continues to read. Every line before an invalid one is sent.
func readLines(ctx context.Context, input io.Reader, template client.Message, jsonInput bool,
	send func(messages []client.Message, lineNumbers []int64) error,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader := &lineReader{ctx: ctx, input: input, batches: make(chan lineBatch, maxQueuedBatches)}
	var scanErr error
	// After a failure this goroutine is not waited for, because a read of standard input cannot be interrupted.
	go func() {
		defer close(reader.batches)
		scanErr = reader.scanLines(template, jsonInput)
		reader.flushBatch()
	}()
	for {
		select {
		case <-ctx.Done():
			return errInterrupted
		case batch, open := <-reader.batches:
			if ctx.Err() != nil {
				return errInterrupted
			}
			if !open {
				return scanErr
			}
			for !batch.isFull() && len(reader.batches) > 0 {
				batch.appendBatch(<-reader.batches)
			}
			if err := send(batch.messages, batch.lineNumbers); err != nil {
				return err
			}
		}
	}
}

// lineReader groups the lines of input into batches.
type lineReader struct {
	ctx     context.Context
	input   io.Reader
	pending lineBatch
	batches chan lineBatch
}

// Read queues the pending batch before it blocks on input, so that the lines of a slow source are published
// without delay.
func (r *lineReader) Read(buffer []byte) (int, error) {
	r.flushBatch()
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.input.Read(buffer)
}

func (r *lineReader) flushBatch() {
	lineCount := len(r.pending.messages)
	if lineCount == 0 {
		return
	}
	select {
	case r.batches <- r.pending:
	case <-r.ctx.Done():
	}
	r.pending = lineBatch{messages: make([]client.Message, 0, lineCount), lineNumbers: make([]int64, 0, lineCount)}
}

func (r *lineReader) scanLines(template client.Message, jsonInput bool) error {
	templateBytes := len(template.Key)
	for name, value := range template.Attributes {
		templateBytes += len(name) + len(value) + attributeOverheadBytes
	}
	scanner := bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(r, 1<<20), unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	lineNumber := int64(1)
	// After a read error Scan still returns the incomplete last line, so the loop also checks Err.
	for ; scanner.Scan() && scanner.Err() == nil; lineNumber++ {
		line := scanner.Bytes()
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		message := template
		if err := parseLine(line, jsonInput, &message); err != nil {
			return newUsageError("line %d: %w", lineNumber, err)
		}
		r.pending.messages = append(r.pending.messages, message)
		r.pending.lineNumbers = append(r.pending.lineNumbers, lineNumber)
		r.pending.byteCount += len(line) + templateBytes
		if r.pending.isFull() {
			r.flushBatch()
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return newUsageError("line %d: the line exceeds the maximum message size of 1 MiB", lineNumber)
	case err != nil:
		return fmt.Errorf("line %d: %w", lineNumber, err)
	default:
		return nil
	}
}

func parseLine(line []byte, jsonInput bool, message *client.Message) error {
	if jsonInput {
		err := parseRecord(line, message)
		if err != nil && bytes.Contains(line, []byte("}\r{")) {
			return errors.New("objects are separated by a carriage return: end lines with LF or CRLF")
		}
		return err
	}
	if bytes.IndexByte(line, '\r') >= 0 {
		return errors.New("the line contains a carriage return: end lines with LF or CRLF, " +
			"or use --json or --whole for such a payload")
	}
	message.Data = bytes.Clone(line)
	return nil
}
