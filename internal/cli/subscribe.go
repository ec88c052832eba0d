package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/internal/cli/parse"
)

// printBatchSize is the maximum number of messages that subscribe writes and then acknowledges together.
const printBatchSize = 1024

type subscribeOptions struct {
	read           readFlags
	script         string
	subscriberName string
	concurrency    int
	maxInFlight    int32
	ackTimeout     time.Duration
}

func newSubscribeCommand() *cobra.Command {
	options := &subscribeOptions{}
	cmd := newClientCommand("subscribe TOPIC GROUP",
		"Consume a group's messages: print them, or run a command for each", options.runSubscribe)
	cmd.Long = `Join a group and print one payload per line. A message is acknowledged after it
has been written.

With --exec, run a shell command for each message instead, with the payload on
its standard input. Exit status 0 acknowledges the message, 65 makes it a dead
letter, and any other status schedules a retry.`
	cmd.Example = `  leat subscribe orders billing --max-messages 10
  leat subscribe orders billing --exec ./charge --concurrency 8`
	flags := cmd.Flags()
	options.read.defineFlags(flags, "the start `position` of a new group")
	flags.StringVar(&options.script, "exec", "", "the shell `command` to run for each message")
	flags.IntVarP(&options.concurrency, "concurrency", "c", 1,
		"the `number` of commands to run concurrently; messages that share a key stay in order")
	flags.Int32Var(&options.maxInFlight, "max-in-flight", 0,
		"the maximum `number` of unsettled deliveries (default: about one second of work)")
	defineParsedFlag(flags, &options.ackTimeout, "ack-timeout",
		"the `duration` after which deliveries expire if this process is unresponsive", parse.Duration)
	flags.StringVar(&options.subscriberName, "name", "", "the `name` under which this subscriber is listed")
	return cmd
}

func (o *subscribeOptions) runSubscribe(s *session) error {
	if o.script == "" && s.flags.Changed("exec") {
		return newUsageError("--exec must not be empty")
	}
	if o.script == "" && o.concurrency != 1 {
		return newUsageError("--concurrency must be 1 without --exec, got %d", o.concurrency)
	}
	topic, group := s.args[0], s.args[1]
	readOptions := append(o.read.buildOptions(), client.Concurrency(o.concurrency), client.MaxInFlight(o.maxInFlight),
		client.AckTimeout(o.ackTimeout), client.SubscriberName(o.subscriberName))
	monitor := startStreamMonitor(s, o.read.maxMessages)
	monitor.handleSignals()
	if o.script == "" {
		handler := newPrintHandler(s, monitor)
		return monitor.getResult(s.client.SubscribeBatch(s.ctx, topic, group, printBatchSize, handler, readOptions...))
	}
	watchdog, err := startWatchdog()
	if err != nil {
		return fmt.Errorf("--exec: %w", err)
	}
	defer watchdog.close()
	runner := &commandRunner{session: s, script: o.script, monitor: monitor, watchdog: watchdog}
	return monitor.getResult(s.client.Subscribe(s.ctx, topic, group, runner.handleMessage, readOptions...))
}

// newPrintHandler returns a handler that writes messages to standard output, or releases them if that fails.
func newPrintHandler(s *session, monitor *streamMonitor) client.BatchHandler {
	var buffer []byte
	writeBatch := func(messages []*client.Message) (err error) {
		buffer = buffer[:0]
		for _, message := range messages {
			buffer, err = s.appendMessageLine(buffer, message)
			if err != nil {
				return err
			}
		}
		_, err = s.stdout.Write(buffer)
		return err
	}
	return func(_ context.Context, messages []*client.Message) error {
		if err := writeBatch(messages); err != nil {
			monitor.stop(err)
			return client.Release()
		}
		monitor.processedCount.Add(int64(len(messages)))
		return nil
	}
}
