package coalesce

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDoBatchesCallsThatArriveDuringWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][]int
		proceed := make(chan struct{})
		errRejected := errors.New("rejected")
		queue := Queue[string, int]{MaxWeight: 2, Write: func(_ context.Context, _ string, items []int) error {
			<-proceed
			batches = append(batches, items)
			if len(items) == 2 {
				return errRejected
			}
			return nil
		}}
		results := make([]error, 5)
		for i := range results {
			ctx, cancel := context.WithCancel(t.Context())
			t.Cleanup(cancel)
			go func() { results[i] = queue.Do(ctx, "key", i, 1) }()
			synctest.Wait()
			if i == 2 {
				cancel()
			}
		}
		close(proceed)
		synctest.Wait()
		require.Equal(t, [][]int{{0}, {1, 3}, {4}}, batches)
		require.Equal(t, []error{nil, errRejected, context.Canceled, errRejected, nil}, results)
		require.Empty(t, queue.waiters)
	})
}

func TestDoReturnsByDeadlineOfEachCaller(t *testing.T) {
	type result struct {
		seconds int
		err     error
	}
	exceeded := context.DeadlineExceeded
	// Item 0 is written alone for 1 s. The callers under test share the next write. Timeout 0 means none.
	for name, test := range map[string]struct {
		timeoutSeconds []int
		writeDuration  time.Duration
		expected       []result
	}{
		"first caller expires": {[]int{2, 20, 3}, 9 * time.Second, []result{{2, exceeded}, {10, nil}, {3, exceeded}}},
		"all callers expire":   {[]int{2, 5, 3}, time.Hour, []result{{2, exceeded}, {5, exceeded}, {3, exceeded}}},
		"no deadline":          {[]int{2, 0}, time.Hour, []result{{2, exceeded}, {31, exceeded}}},
		"batch of one":         {[]int{2}, time.Hour, []result{{2, exceeded}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				queue := Queue[string, time.Duration]{MaxWeight: 10, Write: sleepForFirstItem}
				start := time.Now()
				go func() { _ = queue.Do(t.Context(), "key", time.Second, 1) }()
				actual := make([]result, len(test.timeoutSeconds))
				for i, seconds := range test.timeoutSeconds {
					synctest.Wait()
					go func() {
						ctx := t.Context()
						if seconds > 0 {
							var cancel context.CancelFunc
							ctx, cancel = context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
							defer cancel()
						}
						err := queue.Do(ctx, "key", test.writeDuration, 1)
						actual[i] = result{int(time.Since(start).Seconds()), err}
					}()
				}
				time.Sleep(time.Minute)
				synctest.Wait()
				require.Equal(t, test.expected, actual)
				require.Empty(t, queue.waiters)
			})
		})
	}
}

func TestDoCompletesSharedWriteAfterWriterIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := Queue[string, time.Duration]{MaxWeight: 10, Write: sleepForFirstItem}
		writerCtx, cancel := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{t.Context(), writerCtx} {
			go func() { _ = queue.Do(ctx, "key", 2*time.Second, 1) }()
			synctest.Wait()
		}
		time.AfterFunc(3*time.Second, cancel)
		require.NoError(t, queue.Do(t.Context(), "key", 0, 1))
	})
}

func sleepForFirstItem(ctx context.Context, _ string, durations []time.Duration) error {
	select {
	case <-time.After(durations[0]):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
