package dispatch

import (
	"errors"
	"sync"
	"time"

	"github.com/leatmq/leat/internal/store"
)

// How often leat claims idle entries and resets the idle time of its own.
const (
	externalStreamClaimInterval = 250 * time.Millisecond
	ownStreamClaimInterval      = time.Second
	// claimIntervalPerPage keeps this a small part of Redis's work when many entries are pending.
	claimIntervalPerPage = 20 * time.Millisecond
)

// watchExternalClients serves a plain partition, whose stream other Redis clients use without emitting events. It
// returns a function that waits for its goroutines.
func (r *partitionReader) watchExternalClients() (wait func()) {
	var watchers sync.WaitGroup
	watchers.Go(func() {
		for {
			select {
			case <-r.becameExhausted:
				r.waitForExternalEntry()
			case <-r.ctx.Done():
				return
			}
		}
	})
	watchers.Go(func() {
		for r.ctx.Err() == nil {
			delay, err := r.claimIdleEntries()
			if err != nil && !errors.Is(err, store.ErrStale) {
				r.failures.Warn(r.ctx, "cannot claim idle entries; retrying", err,
					"partition", r.getPartition(r.index).Key())
			}
			sleep(r.ctx, delay)
		}
	})
	return watchers.Wait
}

// waitForExternalEntry returns when the reader is no longer exhausted.
func (r *partitionReader) waitForExternalEntry() {
	for r.ctx.Err() == nil {
		r.mu.Lock()
		lastEntryID, isExhausted := r.lastEntryID, r.isIdleAndExhausted()
		r.mu.Unlock()
		if !isExhausted {
			return
		}
		hasEntry, err := r.store.WaitForEntry(r.ctx, r.getPartition(r.index).Partition, lastEntryID)
		if err != nil {
			r.handleFetchError(err)
			sleep(r.ctx, retryDelay)
		} else if hasEntry {
			r.mu.Lock()
			r.wakeReader(mayHaveMessages, 0)
			r.mu.Unlock()
			return
		}
	}
}

// claimIdleEntries returns the delay until its next call.
func (r *partitionReader) claimIdleEntries() (time.Duration, error) {
	group, err := r.reloadGroup(r.ctx)
	if err != nil {
		return externalStreamClaimInterval, err
	}
	partition := group.Partitions[r.index]
	pageCount, err := r.store.ClaimIdleEntries(r.ctx, partition, group.Config.GetAckTimeout().AsDuration())
	if err != nil {
		return externalStreamClaimInterval, err
	}
	isExternal, interval := partition.Stream != "", ownStreamClaimInterval
	if isExternal {
		interval = externalStreamClaimInterval
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refreshesIdleTime = isExternal && pageCount > 0
	return max(interval, time.Duration(pageCount)*claimIntervalPerPage), nil
}
