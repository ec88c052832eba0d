// Package coalesce implements group commit: calls that arrive while a write is in flight share the next write.
// No call waits for a batch to fill. It imports only the standard library.
package coalesce

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// maxSharedWriteDuration bounds a write of several items, which no caller's cancellation can end.
const maxSharedWriteDuration = 30 * time.Second

var errWritePanicked = errors.New("shared write panicked")

// Queue runs at most one write at a time for each key.
type Queue[K comparable, T any] struct {
	// Write stores a batch, and must return by the deadline of ctx. Its error is returned for every item.
	Write func(ctx context.Context, key K, items []T) error
	// MaxWeight limits the total weight of a batch. A heavier item is written alone.
	MaxWeight int

	mu sync.Mutex
	// waiters contains a key while a write for that key is in flight.
	waiters map[K][]*waiter[T]
}

type waiter[T any] struct {
	item   T
	weight int
	// deadline is zero if the caller has none.
	deadline time.Time
	// done receives the result of the write, or nil once batch is set.
	done chan error
	// batch is set only for the waiter that must write it.
	batch []*waiter[T]
}

// Do returns when item has been written or ctx has ended. If ctx ends first the write may still happen, so the
// caller must not modify or reuse the memory of item.
//
// Every write runs on the goroutine of one of its callers, whose stack has already grown. A shared batch is written
// by the caller with the latest deadline, under that deadline, so no call outlasts its own deadline. That caller
// ignores cancellation, which would fail the other callers' items.
func (q *Queue[K, T]) Do(ctx context.Context, key K, item T, weight int) error {
	q.mu.Lock()
	waiters, isWriting := q.waiters[key]
	if !isWriting {
		if q.waiters == nil {
			q.waiters = map[K][]*waiter[T]{}
		}
		q.waiters[key] = nil
		q.mu.Unlock()
		return q.writeSingle(ctx, key, item)
	}
	w := &waiter[T]{item: item, weight: weight, done: make(chan error, 1)}
	w.deadline, _ = ctx.Deadline()
	q.waiters[key] = append(waiters, w)
	q.mu.Unlock()

	var err error
	select {
	case err = <-w.done:
	case <-ctx.Done():
		if q.removeWaiter(key, w) {
			return ctx.Err()
		}
	}
	switch len(w.batch) {
	case 0:
		return err
	case 1:
		return q.writeSingle(ctx, key, item)
	default:
		return q.writeBatch(ctx, key, w)
	}
}

// removeWaiter dequeues w and reports whether its caller may return, which it may not if it has a batch to write.
func (q *Queue[K, T]) removeWaiter(key K, w *waiter[T]) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if index := slices.Index(q.waiters[key], w); index >= 0 {
		q.waiters[key] = slices.Delete(q.waiters[key], index, index+1)
	}
	return w.batch == nil
}

// startNextBatch assigns the next batch to its waiter with the latest deadline, or marks key as idle.
func (q *Queue[K, T]) startNextBatch(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiters := q.waiters[key]
	if len(waiters) == 0 {
		delete(q.waiters, key)
		return
	}
	writer := waiters[0]
	count, weight := 1, writer.weight
	for _, w := range waiters[1:] {
		weight += w.weight
		if weight > q.MaxWeight {
			break
		}
		count++
		if w.hasLaterDeadline(writer) {
			writer = w
		}
	}
	writer.batch = slices.Clone(waiters[:count])
	q.waiters[key] = slices.Delete(waiters, 0, count)
	writer.done <- nil
}

// hasLaterDeadline treats no deadline as later than any deadline.
func (w *waiter[T]) hasLaterDeadline(other *waiter[T]) bool {
	return !other.deadline.IsZero() && (w.deadline.IsZero() || w.deadline.After(other.deadline))
}

func (q *Queue[K, T]) writeSingle(ctx context.Context, key K, item T) error {
	defer q.startNextBatch(key)
	return q.Write(ctx, key, []T{item})
}

func (q *Queue[K, T]) writeBatch(ctx context.Context, key K, writer *waiter[T]) (err error) {
	items := make([]T, len(writer.batch))
	for i, w := range writer.batch {
		items[i] = w.item
	}
	deadline := time.Now().Add(maxSharedWriteDuration)
	if !writer.deadline.IsZero() && writer.deadline.Before(deadline) {
		deadline = writer.deadline
	}
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	err = errWritePanicked
	defer func() {
		for _, w := range writer.batch {
			if w != writer {
				w.done <- err
			}
		}
		q.startNextBatch(key)
	}()
	return q.Write(ctx, key, items)
}
