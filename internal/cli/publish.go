package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/internal/cli/parse"
)

// publisher is the state of one run of publish.
type publisher struct {
	*session
	template   client.Message
	inputPath  string
	toChannel  bool
	wholeInput bool
	printIDs   bool
	counts     publishCounts
}

// publishCounts is the JSON output of publish.
type publishCounts struct {
	Published  int64 `json:"published"`
	Duplicates int64 `json:"duplicates"`
}

func (c publishCounts) formatSummary() string {
	summary := "published " + formatCount(c.Published, "message")
	if c.Duplicates > 0 {
		summary += ", and skipped " + formatCount(c.Duplicates, "duplicate")
	}
	return summary
}

func newPublishCommand() *cobra.Command {
	p := &publisher{}
	cmd := newClientCommand("publish TOPIC [TEXT...]",
		"Publish messages from arguments, a file or standard input", p.runPublish)
	cmd.Long = `Publish one message for each TEXT, and print their ids.

Without TEXT, publish one message for each line of --file or standard input,
in order, skipping blank lines. The command stops at the first line that fails,
and reports how many messages were published before it.`
	cmd.Example = `  leat publish orders 'first' 'second'
  leat publish orders --key customer-7 --delay 30m 'remind them'
  leat publish orders --file events.txt
  leat dead list orders billing --json | leat publish orders-again --json`
	flags := cmd.Flags()
	flags.StringVarP(&p.inputPath, "file", "f", "", "read this `file` instead of standard input")
	flags.Bool("json", false, "read each line or TEXT as a JSON message, as tail --json prints it, and print JSON")
	flags.BoolVar(&p.wholeInput, "whole", false, "publish the whole input, unmodified, as one message")
	flags.BoolVar(&p.printIDs, "ids", false, "also print the ids of messages from a file or standard input")
	flags.BoolVar(&p.toChannel, "channel", false, "broadcast on the channel of that name instead")
	flags.StringVarP(&p.template.Key, "key", "k", "", "the messages' ordering `key`")
	flags.FuncP("attribute", "a", "an attribute, as `name=value`; may be repeated", p.addAttribute)
	flags.StringVar(&p.template.IdempotencyKey, "idempotency-key", "", "a `key` that deduplicates one message")
	defineParsedFlag(flags, &p.template.Delay, "delay", "delay delivery for this `duration`", parse.Duration)
	defineParsedFlag(flags, &p.template.DeliverTime, "deliver-time", "delay delivery until this `time`", parse.Time)
	defineParsedFlag(flags, &p.template.TTL, "ttl", "the `duration` after which a due message expires", parse.Duration)
	defineParsedFlag(flags, &p.template.Priority, "priority", "the `priority`: high, normal or low",
		parse.Enum[client.Priority])
	cmd.MarkFlagsMutuallyExclusive("json", "whole")
	cmd.MarkFlagsMutuallyExclusive("delay", "deliver-time")
	cmd.MarkFlagsMutuallyExclusive("channel", "ids")
	return cmd
}

func (p *publisher) addAttribute(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("expected name=value")
	}
	if p.template.Attributes == nil {
		p.template.Attributes = map[string]string{}
	}
	p.template.Attributes[name] = value
	return nil
}

func (p *publisher) runPublish(s *session) error {
	p.session = s
	texts := s.args[1:]
	isSingleMessage := len(texts) == 1 || p.wholeInput
	switch {
	case len(texts) > 0 && (p.inputPath != "" || p.wholeInput):
		return newUsageError("TEXT cannot be combined with --file or --whole")
	case p.template.IdempotencyKey != "" && (s.jsonOutput || !isSingleMessage):
		return newUsageError("--idempotency-key requires one TEXT or --whole, without --json: " +
			`for several messages, set "idempotency_key" in each JSON object`)
	case len(texts) > 0:
		return p.publishTexts(texts)
	}
	input := s.stdin
	if p.inputPath != "" && p.inputPath != "-" {
		file, err := os.Open(p.inputPath)
		if err != nil {
			return usageError{err}
		}
		defer file.Close()
		input = file
	}
	if p.wholeInput {
		return p.publishWholeInput(input)
	}
	return p.publishLines(input)
}

func (p *publisher) publishTexts(texts []string) error {
	p.printIDs = true
	messages := make([]client.Message, len(texts))
	for i, text := range texts {
		messages[i] = p.template
		if !p.jsonOutput {
			messages[i].Data = []byte(text)
		} else if err := parseRecord([]byte(text), &messages[i]); err != nil {
			return newUsageError("TEXT %d: %w", i+1, err)
		}
	}
	return p.sendMessages(messages)
}

func (p *publisher) publishWholeInput(input io.Reader) error {
	limitedInput := io.LimitReader(input, maxLineBytes+1)
	data, err := readUntilCanceled(p.ctx, func() ([]byte, error) { return io.ReadAll(limitedInput) })
	if err != nil {
		return err
	}
	if len(data) > maxLineBytes {
		return newUsageError("the input exceeds the maximum message size of 1 MiB")
	}
	return p.publishTexts([]string{string(data)})
}

func (p *publisher) publishLines(file *os.File) error {
	var input io.Reader = file
	finishProgress := func() {}
	if isTerminal(file) {
		p.printNotice("Type one message per line, and Ctrl-D to end.")
	} else if !p.printIDs || !p.stdout.terminal {
		var bar *progressbar.ProgressBar
		bar, finishProgress = p.startProgress("publishing", getFileSize(file), progressbar.OptionShowBytes(true))
		input = new(progressbar.NewReader(file, bar))
	}
	err := readLines(p.ctx, input, p.template, p.jsonOutput, p.sendLines)
	finishProgress()
	switch {
	case err != nil:
		return fmt.Errorf("%w\n%s before the error", err, p.counts.formatSummary())
	case p.jsonOutput && !p.printIDs:
		return writeJSONLine(p.stdout, p.counts)
	default:
		p.printNotice("%s", p.counts.formatSummary())
		return nil
	}
}

// getFileSize returns the size of a regular file, or unknownTotal.
func getFileSize(file *os.File) int64 {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		return info.Size()
	}
	return unknownTotal
}

// messageIndexRemover removes the message's index from a broker error about a request with one message.
var messageIndexRemover = strings.NewReplacer("messages[0].", "", "messages[0]: ", "", "messages[0]", "the message")

// sendLines publishes messages in order, up to the first that the broker rejects, which it finds by bisection.
func (p *publisher) sendLines(messages []client.Message, lineNumbers []int64) error {
	err := p.sendMessages(messages)
	if err == nil {
		return nil
	}
	rpcErr, ok := errors.AsType[*client.Error](err)
	divisible := ok && rpcErr.Divisible
	firstLine, lastLine := lineNumbers[0], lineNumbers[len(lineNumbers)-1]
	switch {
	case len(messages) == 1 && errors.Is(err, client.ErrInvalid):
		return newUsageError("line %d: %s", firstLine, messageIndexRemover.Replace(err.Error()))
	case len(messages) == 1 && divisible:
		return fmt.Errorf("line %d: %w", firstLine, err)
	case errors.Is(err, client.ErrInvalid) && !divisible:
		return err
	case len(messages) == 1:
		return fmt.Errorf("line %d was not confirmed: %w", firstLine, err)
	case !divisible:
		return fmt.Errorf("lines %d to %d were not confirmed: %w", firstLine, lastLine, err)
	}
	half := len(messages) / 2
	if err := p.sendLines(messages[:half], lineNumbers[:half]); err != nil {
		return err
	}
	return p.sendLines(messages[half:], lineNumbers[half:])
}

// sendMessages publishes messages in one RPC, updates the counts and prints the ids.
func (p *publisher) sendMessages(messages []client.Message) error {
	if p.toChannel {
		err := p.client.Broadcast(p.ctx, p.args[0], messages...)
		if err == nil {
			p.counts.Published += int64(len(messages))
		}
		return err
	}
	results, err := p.client.PublishBatch(p.ctx, p.args[0], messages)
	writer := bufio.NewWriter(p.stdout) // Flush returns any write error.
	for _, result := range results {
		if result.Duplicate {
			p.counts.Duplicates++
		} else {
			p.counts.Published++
		}
		if p.printIDs {
			p.printID(writer, result)
		}
	}
	return cmp.Or(err, writer.Flush())
}

func (p *publisher) printID(writer io.Writer, result client.Result) {
	if p.jsonOutput {
		_ = writeJSONLine(writer, map[string]any{"id": result.ID, "duplicate": result.Duplicate})
		return
	}
	_, _ = fmt.Fprintln(writer, result.ID)
	if result.Duplicate {
		p.printNotice("leat: not stored: idempotency key %q makes this message a duplicate of %s",
			p.template.IdempotencyKey, result.ID)
	}
}
