package cli

import (
	"bufio"
	"cmp"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/leatmq/leat/client"
)

type tailOptions struct {
	read    readFlags
	cursor  string
	channel bool
}

func newTailCommand() *cobra.Command {
	options := &tailOptions{}
	cmd := newClientCommand("tail TOPIC [CHANNEL...]",
		"Print the messages of a topic or of channels without consuming them", options.runTail)
	cmd.Long = `Print a topic's messages, one payload per line, and wait for more. No group is
affected. With --channel, the arguments are channel names, or patterns in which
* matches any sequence of characters.`
	cmd.Example = `  leat tail orders --from 15m
  leat tail orders --json --idle-timeout 1s > orders.jsonl
  leat tail --channel 'news.*'`
	flags := cmd.Flags()
	options.read.defineFlags(flags, "the start `position`")
	flags.StringVar(&options.cursor, "cursor", "", "resume at the `cursor` of a message that --json printed")
	flags.BoolVar(&options.channel, "channel", false, "subscribe to channels instead of a topic")
	cmd.MarkFlagsMutuallyExclusive("from", "cursor", "channel")
	return cmd
}

func (o *tailOptions) runTail(s *session) error {
	readOptions := o.read.buildOptions()
	var messages iter.Seq2[*client.Message, error]
	switch {
	case o.channel:
		onReady := client.OnReady(func() { s.printNotice("leat: listening") })
		messages = s.client.Listen(s.ctx, s.args, append(readOptions, onReady)...)
	case len(s.args) > 1:
		return newUsageError("tail accepts one name without --channel, got %d", len(s.args))
	default:
		messages = s.client.Follow(s.ctx, s.args[0], append(readOptions, client.FromCursor(o.cursor))...)
	}
	monitor := startStreamMonitor(s, o.read.maxMessages)
	writer := &autoFlushWriter{buffer: bufio.NewWriterSize(s.stdout, pipeCapacity)}
	err := printMessages(s, monitor, writer, messages)
	return monitor.getResult(cmp.Or(writer.flush(), err))
}

func printMessages(s *session, monitor *streamMonitor, writer *autoFlushWriter,
	messages iter.Seq2[*client.Message, error],
) error {
	var line []byte
	for message, err := range messages {
		if errors.Is(err, client.ErrGap) {
			s.printNotice("leat: %v", err)
			continue
		}
		if err != nil {
			return err
		}
		line, err = s.appendMessageLine(line[:0], message)
		if err != nil {
			return err
		}
		if err := writer.writeLine(line); err != nil {
			return err
		}
		monitor.processedCount.Add(1)
	}
	return nil
}

// flushDelay is the maximum time for which a line stays in the buffer of an autoFlushWriter.
const flushDelay = 5 * time.Millisecond

// autoFlushWriter combines the lines that are written within flushDelay into one write.
type autoFlushWriter struct {
	mu             sync.Mutex
	buffer         *bufio.Writer
	flushScheduled bool
}

func (w *autoFlushWriter) writeLine(line []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.flushScheduled {
		w.flushScheduled = true
		// The streamMonitor receives the error, and the buffer returns it from every later call.
		time.AfterFunc(flushDelay, func() { _ = w.flush() })
	}
	_, err := w.buffer.Write(line)
	return err
}

func (w *autoFlushWriter) flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flushScheduled = false
	return w.buffer.Flush()
}
