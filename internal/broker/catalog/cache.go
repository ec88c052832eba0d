package catalog

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	cacheSize = 50_000
	// cacheTTL bounds how long a value stays outdated after a lost change event.
	cacheTTL = time.Minute
	// maxRestoreAge is the age up to which a cached value may restore a lost record. It is well below the hour for
	// which Redis remembers a deletion, so a deleted record is never restored.
	maxRestoreAge = 30 * time.Minute
)

// cache stores the last value read for each name. An invalidated value is kept, to restore a record that Redis loses.
type cache[T any] struct {
	entries *lru.Cache[string, *cacheEntry[T]]
	// epoch counts the calls of invalidateAll.
	epoch atomic.Int64
}

type cacheEntry[T any] struct {
	// loadLock serializes loads. Callers cannot share one load, since their LookupMode and deadline differ.
	loadLock          chan struct{}
	invalidationCount atomic.Int64
	cached            atomic.Pointer[cachedValue[T]]
}

type cachedValue[T any] struct {
	value *T
	// version is the result of getVersion before value was read.
	version  int64
	loadedAt time.Time
}

func newCache[T any]() *cache[T] {
	entries, _ := lru.New[string, *cacheEntry[T]](cacheSize) // fails only for a size below 1
	return &cache[T]{entries: entries}
}

func (c *cache[T]) invalidate(name string) {
	if entry, ok := c.entries.Peek(name); ok {
		entry.invalidationCount.Add(1)
	}
}

func (c *cache[T]) invalidateAll() { c.epoch.Add(1) }

func (c *cache[T]) remove(name string) { c.entries.Remove(name) }

// getVersion returns a number that increases whenever entry is invalidated.
func (c *cache[T]) getVersion(entry *cacheEntry[T]) int64 {
	return entry.invalidationCount.Load() + c.epoch.Load()
}

// getValidValue returns nil if entry is empty, invalidated or expired.
func (c *cache[T]) getValidValue(entry *cacheEntry[T]) *T {
	cached := entry.cached.Load()
	if cached != nil && cached.version == c.getVersion(entry) && time.Since(cached.loadedAt) < cacheTTL {
		return cached.value
	}
	return nil
}

// getOrLoad returns the cached value of name if it is valid and isUsable accepts it. Otherwise it caches and returns
// the result of load, whose argument is the previous value, or nil if there is none within maxRestoreAge.
func (c *cache[T]) getOrLoad(
	ctx context.Context, name string, isUsable func(*T) bool, load func(previous *T) (*T, error),
) (*T, error) {
	entry, ok := c.entries.Get(name)
	if !ok {
		entry = &cacheEntry[T]{loadLock: make(chan struct{}, 1)}
		// name may point into a request buffer, which the cache must not retain.
		if existing, exists, _ := c.entries.PeekOrAdd(strings.Clone(name), entry); exists {
			entry = existing
		}
	}
	if value := c.getValidValue(entry); value != nil && isUsable(value) {
		return value, nil
	}
	select {
	case entry.loadLock <- struct{}{}:
		defer func() { <-entry.loadLock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if value := c.getValidValue(entry); value != nil && isUsable(value) {
		return value, nil
	}
	var previous *T
	if cached := entry.cached.Load(); cached != nil && time.Since(cached.loadedAt) < maxRestoreAge {
		previous = cached.value
	}
	version := c.getVersion(entry)
	value, err := load(previous)
	if err == nil {
		entry.cached.Store(&cachedValue[T]{value: value, version: version, loadedAt: time.Now()})
	} else if previous == nil {
		c.remove(name)
	}
	return value, err
}
