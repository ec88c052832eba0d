package behaviour

import (
	"context"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

// runConcurrently calls run with the indexes 0 to n-1 concurrently, and requires every call to succeed.
func runConcurrently[T any](t testingT, n int, run func(i int) (T, error)) []T {
	t.Helper()
	var tasks errgroup.Group
	results := make([]T, n)
	for i := range results {
		tasks.Go(func() (err error) {
			results[i], err = run(i)
			return err
		})
	}
	require.NoError(t, tasks.Wait())
	return results
}

// runInBackground repeats step until stop is called. stop waits for the running step. A step error fails the test.
func runInBackground(t testingT, step func() error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var goroutine sync.WaitGroup
	goroutine.Go(func() {
		for ctx.Err() == nil {
			if err := step(); t.Context().Err() == nil && !assert.NoError(t, err) {
				return
			}
		}
	})
	stop = func() { cancel(); goroutine.Wait() }
	t.Cleanup(stop)
	return stop
}

// deliveryRecorder records deliveries. It is safe for concurrent use.
type deliveryRecorder struct {
	mu         sync.Mutex
	deliveries []*pb.Delivery
}

func (r *deliveryRecorder) add(deliveries ...*pb.Delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deliveries = append(r.deliveries, deliveries...)
}

func (r *deliveryRecorder) getDeliveries() []*pb.Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.deliveries
}

func (r *deliveryRecorder) getCount() int { return len(r.getDeliveries()) }

// startWorker consumes s in the background. It nacks the deliveries for which shouldFail returns true, and records
// the others before it acknowledges them.
func (g *group) startWorker(s *stream, recorder *deliveryRecorder, shouldFail func(*pb.Delivery) bool) (stop func()) {
	return runInBackground(g.t, func() (err error) {
		frame, ended := s.receiveFrameWithin(pollInterval)
		if ended {
			return s.err
		}
		var succeeded, failed []*pb.Delivery
		for _, d := range frame.GetDeliveries() {
			if shouldFail(d) {
				failed = append(failed, d)
			} else {
				succeeded = append(succeeded, d)
			}
		}
		if len(failed) > 0 {
			_, err = tryRPC(g.t, g.topic.nextBroker().Nack,
				&pb.NackRequest{Topic: g.topic.name, Group: g.name, AckTokens: getTokens(failed...)})
		}
		if len(succeeded) > 0 && err == nil {
			recorder.add(succeeded...)
			_, err = tryRPC(g.t, g.topic.nextBroker().Ack,
				&pb.AckRequest{Topic: g.topic.name, Group: g.name, AckTokens: getTokens(succeeded...)})
		}
		return err
	})
}

func neverFail(*pb.Delivery) bool { return false }
