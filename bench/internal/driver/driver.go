// Package driver adapts leat and its peers to one interface, so that a scenario treats them identically.
// It imports environment, load, and leat's client and generated API.
package driver

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
)

const (
	// retryDelay is the redelivery delay of a failed message: long enough to require a timer, and short
	// enough not to dominate the measurement.
	retryDelay = 10 * time.Millisecond
	// maxConcurrentAcks limits the confirmed acks that one subscriber has in progress.
	maxConcurrentAcks = 64
	// maxConcurrentSetupCalls limits runConcurrently.
	maxConcurrentSetupCalls = 16
)

// An OpenFunc starts a system in the environment, creates the topics of its spec, and connects to it.
type OpenFunc func(context.Context, *environment.Environment) (*Driver, error)

// WithServeFlags returns an OpenFunc that passes flags to `leat serve`.
func (open OpenFunc) WithServeFlags(flags ...string) OpenFunc {
	return func(ctx context.Context, env *environment.Environment) (*Driver, error) {
		env.ServeFlags = flags
		return open(ctx, env)
	}
}

// Driver is the interface to a running system.
type Driver struct {
	Publish PublishFunc
	// Flush, if not nil, waits until every published message is confirmed.
	Flush FlushFunc
	// PublishesOnFlush means that Publish only prepares input, which is not timed, and Flush sends it.
	PublishesOnFlush bool
	// Subscribe starts one subscriber. The function that it returns passes deliveries to slot.Checker and
	// settles them, until ctx ends.
	Subscribe func(ctx context.Context, slot SubscriberSlot) (receive func() error, err error)
	// IsSettled, if not nil, reports whether the system has processed every ack.
	IsSettled func(context.Context) (bool, error)
	// Operations lists administrative calls, in the order in which they must run.
	Operations []Operation
}

// A PublishFunc publishes a batch. Calls with different values of publisherIndex are concurrent.
type PublishFunc func(ctx context.Context, publisherIndex, topicIndex int, batch []load.Message) error

// A FlushFunc waits for outstanding publish confirmations.
type FlushFunc func(context.Context) error

// publishIndividually adapts a library that publishes one message per call.
func publishIndividually(send func(ctx context.Context, topicIndex int, message load.Message) error) PublishFunc {
	return func(ctx context.Context, _, topicIndex int, batch []load.Message) error {
		for _, message := range batch {
			if err := send(ctx, topicIndex, message); err != nil {
				return err
			}
		}
		return nil
	}
}

// SubscriberSlot identifies one subscriber of a run.
type SubscriberSlot struct {
	Index                  int // among all subscribers of the run
	TopicIndex, GroupIndex int
	Checker                *load.DeliveryChecker
}

// Operation is one timed call on a topic whose first group has rejected every message.
type Operation struct {
	Name        string
	RefillTopic bool                        // publish the spec's messages again first
	Prepare     func(context.Context) error // not timed; may be nil
	Run         func(context.Context) error
}

func formatTopicName(topicIndex int) string { return "events-" + strconv.Itoa(topicIndex) }
func formatGroupName(groupIndex int) string { return "workers-" + strconv.Itoa(groupIndex) }

// stopOnCancel returns the receive function of a library that runs its own goroutines.
func stopOnCancel(ctx context.Context, stop func()) func() error {
	return func() error {
		<-ctx.Done()
		stop()
		return nil
	}
}

func discardResult[T any](_ T, err error) error { return err }

// runConcurrently calls run for each index below count.
func runConcurrently(count int, run func(index int) error) error {
	var calls errgroup.Group
	calls.SetLimit(maxConcurrentSetupCalls)
	for index := range count {
		calls.Go(func() error { return run(index) })
	}
	return calls.Wait()
}
