package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const (
	// payloadHeaderBytes is the size of the message index and the publish time at the start of each payload.
	payloadHeaderBytes = 16
	maxPayloadBytes    = 1 << 20
	// maxBenchMessages limits the memory of the latencies, which are all stored.
	maxBenchMessages = 100_000_000
	// benchIdleTimeout is how long bench waits for a delivery before it reports the remaining messages as lost.
	benchIdleTimeout = time.Minute
	benchGroup       = "bench"
)

// benchmark is the state of one run of bench.
type benchmark struct {
	*session
	messageCount   int
	payloadBytes   int
	publisherCount int
	keyCount       int
	publishRate    float64

	topic          string
	startTime      time.Time
	latencies      []time.Duration // By message index; 0 until the message is received.
	duplicateCount int
}

func newBenchCommand() *cobra.Command {
	b := &benchmark{}
	cmd := newClientCommand("bench", "Measure the broker from publish to acknowledgement", b.runBenchmark)
	cmd.Long = `Publish messages to a new topic while a subscriber acknowledges them, check that
every message was received, report throughput and latency, and delete the topic.
Payloads are random bytes, which do not compress. Without --rate, the latency is
mostly queueing time in the backlog.`
	flags := cmd.Flags()
	flags.IntVarP(&b.messageCount, "messages", "n", 200_000, "the `number` of messages to publish")
	flags.IntVar(&b.payloadBytes, "size", 200, "the payload size in `bytes`")
	flags.IntVar(&b.publisherCount, "publishers", 0,
		"the `number` of synchronous publishers (default: one asynchronous publisher)")
	flags.IntVar(&b.keyCount, "keys", 0, "the `number` of distinct ordering keys")
	flags.Float64Var(&b.publishRate, "rate", 0, "the `number` of messages per second (default: unlimited)")
	return cmd
}

func (b *benchmark) checkFlags() error {
	switch {
	case b.messageCount < 1 || b.messageCount > maxBenchMessages:
		return newUsageError("--messages must be from 1 to %d, got %d", maxBenchMessages, b.messageCount)
	case b.payloadBytes < payloadHeaderBytes || b.payloadBytes > maxPayloadBytes:
		return newUsageError("--size must be from %d to %d, got %d",
			payloadHeaderBytes, maxPayloadBytes, b.payloadBytes)
	case b.publisherCount < 0:
		return newUsageError("--publishers must be at least 0, got %d", b.publisherCount)
	case b.keyCount < 0:
		return newUsageError("--keys must be at least 0, got %d", b.keyCount)
	case b.publishRate < 0:
		return newUsageError("--rate must be at least 0, got %g", b.publishRate)
	default:
		return nil
	}
}

func (b *benchmark) runBenchmark(s *session) (err error) {
	if err := b.checkFlags(); err != nil {
		return err
	}
	b.session = s
	b.topic = "leat-bench-" + strings.ToLower(rand.Text()[:8])
	b.latencies = make([]time.Duration, b.messageCount)
	_, err = s.admin.ConfigureGroup(s.ctx, &leatv1.ConfigureGroupRequest{Topic: b.topic, Group: benchGroup})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.deleteTopic()) }()

	b.startTime = time.Now()
	tasks, ctx := errgroup.WithContext(s.ctx)
	tasks.Go(func() error { return b.publishMessages(ctx) })
	tasks.Go(func() error { return b.receiveMessages(ctx) })
	if err := cmp.Or(tasks.Wait(), s.ctx.Err()); err != nil {
		return err
	}
	return b.printReport(time.Since(b.startTime))
}

func (b *benchmark) deleteTopic() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.ctx), pingTimeout)
	defer cancel()
	_ = b.client.Flush(ctx) // A publish after the deletion would recreate the topic.
	if _, err := b.admin.DeleteTopic(ctx, &leatv1.DeleteTopicRequest{Topic: b.topic}); err != nil {
		return fmt.Errorf("deleting topic %s: %w", b.topic, err)
	}
	return nil
}

func (b *benchmark) publishMessages(ctx context.Context) error {
	// The burst of 10 ms compensates for timer latency.
	limiter := rate.NewLimiter(rate.Limit(b.publishRate), 1+int(b.publishRate/100))
	var nextIndex atomic.Int64
	publishers, publisherCtx := errgroup.WithContext(ctx)
	for range max(b.publisherCount, 1) {
		publishers.Go(func() error { return b.runPublisher(publisherCtx, limiter, &nextIndex) })
	}
	return cmp.Or(publishers.Wait(), b.client.Flush(ctx))
}

func (b *benchmark) runPublisher(ctx context.Context, limiter *rate.Limiter, nextIndex *atomic.Int64) error {
	message := client.Message{Data: make([]byte, b.payloadBytes)}
	for ctx.Err() == nil {
		index := int(nextIndex.Add(1)) - 1
		if index >= b.messageCount {
			break
		}
		if b.publishRate > 0 {
			if err := limiter.Wait(ctx); err != nil {
				return err
			}
		}
		b.populateMessage(&message, index)
		if b.publisherCount == 0 {
			b.client.PublishAsync(ctx, b.topic, message)
		} else if _, err := b.client.Publish(ctx, b.topic, message); err != nil {
			return err
		}
	}
	return nil
}

func (b *benchmark) populateMessage(message *client.Message, index int) {
	_, _ = rand.Read(message.Data[payloadHeaderBytes:]) // crypto/rand never returns an error.
	binary.BigEndian.PutUint64(message.Data, uint64(index))
	binary.BigEndian.PutUint64(message.Data[8:], uint64(time.Since(b.startTime)))
	if b.keyCount > 0 {
		message.Key = strconv.Itoa(index % b.keyCount)
	}
}

// receiveMessages subscribes until every message has been received and acknowledged.
func (b *benchmark) receiveMessages(ctx context.Context) error {
	bar, finishProgress := b.startProgress("measuring", int64(b.messageCount))
	defer finishProgress()
	remainingCount := b.messageCount
	recordLatencies := func(_ context.Context, batch []*client.Message) error {
		receiveTime := time.Since(b.startTime)
		for _, message := range batch {
			index := binary.BigEndian.Uint64(message.Data)
			if b.latencies[index] != 0 {
				b.duplicateCount++
				continue
			}
			publishTime := time.Duration(binary.BigEndian.Uint64(message.Data[8:]))
			b.latencies[index] = max(receiveTime-publishTime, 1)
			remainingCount--
		}
		_ = bar.Set(b.messageCount - remainingCount) // A display error does not affect the measurement.
		return nil
	}
	for remainingCount > 0 && ctx.Err() == nil {
		previousCount := remainingCount
		err := b.client.SubscribeBatch(ctx, b.topic, benchGroup, printBatchSize, recordLatencies,
			client.MaxMessages(int64(remainingCount)), client.IdleTimeout(benchIdleTimeout))
		if err != nil {
			return err
		}
		if remainingCount == previousCount && ctx.Err() == nil {
			return fmt.Errorf("%d of %d messages were not received", remainingCount, b.messageCount)
		}
	}
	return nil
}

func (b *benchmark) printReport(elapsed time.Duration) error {
	slices.Sort(b.latencies)
	p50 := b.latencies[(b.messageCount-1)/2]
	p99 := b.latencies[(b.messageCount-1)*99/100]
	messagesPerSecond := float64(b.messageCount) / elapsed.Seconds()
	bytesPerSecond := byteCount(messagesPerSecond * float64(b.payloadBytes))
	return b.printItem(map[string]any{
		"messages":            b.messageCount,
		"repeated":            b.duplicateCount,
		"seconds":             elapsed.Seconds(),
		"messages_per_second": messagesPerSecond,
		"latency_p50":         p50.Seconds(),
		"latency_p99":         p99.Seconds(),
	}, func(t *table) {
		t.addRow("messages", fmt.Sprintf("%d of %d bytes, all received, %d twice",
			b.messageCount, b.payloadBytes, b.duplicateCount))
		t.addRow("time", elapsed.Round(time.Millisecond))
		t.addRow("speed", fmt.Sprintf("%.0f messages/s, %s/s", messagesPerSecond, formatCell(bytesPerSecond)))
		t.addRow("latency", fmt.Sprintf("p50 %s, p99 %s", p50.Round(time.Microsecond), p99.Round(time.Microsecond)))
	})
}
