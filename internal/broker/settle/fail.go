package settle

import (
	"context"
	"errors"
	"strings"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/store/entry"
)

const (
	// maxBatchesPerStep bounds the log entries that one step of Fail has in memory.
	maxBatchesPerStep  = 64
	maxFailuresPerStep = 1000
	// copyOverheadBytes is about the Redis memory of a copy beyond its body and reason.
	copyOverheadBytes = 700
	// maxReferenceReasonBytes limits a reason while Redis has no memory for copies.
	maxReferenceReasonBytes = 256
)

// TruncateReason returns the part of a reason that is stored.
func TruncateReason(reason string) string { return truncateText(reason, limits.MaxReasonBytes) }

func truncateText(text string, maxBytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), maxBytes)], "")
}

// Fail applies retry decisions. It copies the messages out of the log while Redis has memory for that, so that they do
// not stop trimming. Otherwise they stay in the log.
func (s *Settler) Fail(ctx context.Context, g *store.Group, failures []*store.Failure, isLeaseExpiry bool) error {
	for len(failures) > 0 {
		step, refs := splitStep(failures)
		failures = failures[len(step):]
		remaining, err := s.failWithCopies(ctx, g, step, refs, isLeaseExpiry)
		if err != nil {
			return err
		}
		for _, f := range remaining {
			f.Reason = truncateText(f.Reason, maxReferenceReasonBytes)
		}
		options := store.FailOptions{IsLeaseExpiry: isLeaseExpiry, AllowsOOM: true}
		if _, err := s.storeFailures(ctx, g, remaining, options); err != nil {
			return err
		}
	}
	return nil
}

// splitStep returns the first failures, and the batches that have their messages.
func splitStep(failures []*store.Failure) (step []*store.Failure, refs []store.BatchRef) {
	for count, f := range failures {
		if count == maxFailuresPerStep || len(refs) == maxBatchesPerStep {
			return failures[:count], refs
		}
		ref := store.NewBatchRef(f.Token)
		if f.Token.Storage == ident.StoredInLog && (refs == nil || refs[len(refs)-1] != ref) {
			refs = append(refs, ref)
		}
	}
	return failures, refs
}

// failWithCopies returns the failures for which Redis had no memory.
func (s *Settler) failWithCopies(
	ctx context.Context, g *store.Group, failures []*store.Failure, refs []store.BatchRef, isLeaseExpiry bool,
) ([]*store.Failure, error) {
	if !s.store.ReserveCopyMemory(g.Partition, copyOverheadBytes*len(failures)) {
		return failures, nil
	}
	contents, err := s.store.GetContents(ctx, g, refs)
	if err != nil {
		return nil, err
	}
	var (
		found     = make([]*store.Failure, 0, len(failures))
		lost      []ident.Token
		copyBytes int
	)
	for _, f := range failures {
		if f.Token.Storage == ident.StoredInLog {
			// A corrupt entry is copied as its own bytes.
			message, _ := contents[store.NewBatchRef(f.Token)].Find(f.Token)
			if message.Record == nil {
				lost = append(lost, f.Token)
				continue
			}
			f.MessageID = message.ID.String()
			f.Copy = entry.EncodeCopy(message)
			f.MessageBytes = message.Bytes()
		}
		found = append(found, f)
		copyBytes += len(f.Copy) + len(f.Reason)
	}

	remaining := found
	if s.store.ReserveCopyMemory(g.Partition, copyBytes) {
		remaining, err = s.storeFailures(ctx, g, found, store.FailOptions{IsLeaseExpiry: isLeaseExpiry})
	}
	for _, f := range found {
		f.Copy = nil
	}
	if err != nil && !errors.Is(err, apierror.RedisFull) {
		return nil, err
	}
	return remaining, s.Complete(ctx, g, store.Dropped, lost)
}

// storeFailures returns the failures that an error left unhandled.
func (s *Settler) storeFailures(
	ctx context.Context, g *store.Group, failures []*store.Failure, options store.FailOptions,
) ([]*store.Failure, error) {
	for len(failures) > 0 {
		handledCount, storedBytes, err := s.store.Fail(ctx, g, failures, options)
		if err != nil {
			return failures, err
		}
		s.trimmer.RecordChange(g.Partition, storedBytes)
		failures = failures[handledCount:]
	}
	return nil, nil
}
