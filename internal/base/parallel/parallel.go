// Package parallel runs a function over a slice with bounded concurrency. It imports no other leat package.
package parallel

import "golang.org/x/sync/errgroup"

const maxConcurrency = 8

// ForEach calls visit for every item, and returns the first error once all calls have returned.
func ForEach[T any](items []T, visit func(T) error) error {
	if len(items) == 1 {
		return visit(items[0])
	}
	var group errgroup.Group
	group.SetLimit(maxConcurrency)
	for _, item := range items {
		group.Go(func() error { return visit(item) })
	}
	return group.Wait()
}
