package store

import (
	"context"
	"time"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

var (
	// A second call would be harmless, but would report its own tokens as stale.
	failFunction              = newFunctionVariants("fail", nonIdempotent)
	findExpiredLeasesFunction = newFunction("find_expired_leases", idempotent)
)

// These limits keep one call within a few milliseconds.
const (
	maxFailuresPerCall     = 200
	maxFailureBytesPerCall = 512 << 10
)

// IsolationLevel is how a message is delivered after its lease has expired.
type IsolationLevel uint8

// The isolation levels, numbered as in lua/lib/batch.lua.
const (
	// NotCandidate is delivered like any other message.
	NotCandidate IsolationLevel = iota
	// PoisonCandidate is a consumer's only delivery, unless the group has processed messages since its last lease
	// expiry.
	PoisonCandidate
	// Isolated is always a consumer's only delivery.
	Isolated
)

// RetryDecision is what happens to a message whose delivery has failed.
type RetryDecision struct {
	Delay time.Duration
	// Attempts is the number of the message's attempts that are now spent.
	Attempts  int32
	IsDead    bool
	Isolation IsolationLevel
}

// Failure is a failed delivery.
type Failure struct {
	Token ident.Token
	RetryDecision
	Reason string
	// MessageID, Copy and MessageBytes are set to copy a message out of the log. Otherwise it stays there.
	MessageID    string
	Copy         []byte
	MessageBytes int
	// WasCurrent is set by Fail if the token was current.
	WasCurrent bool
}

// FailOptions apply to a whole call of Fail.
type FailOptions struct {
	// IsLeaseExpiry reports that the leases have expired. Fail skips those that have been extended since.
	IsLeaseExpiry bool
	// AllowsOOM lets Redis accept the call past maxmemory. Otherwise it then returns apierror.RedisFull.
	AllowsOOM bool
}

// Fail applies the retry decisions of the first failures, as many as one call can. It returns their number and the
// partition's stored bytes.
func (s *Store) Fail(
	ctx context.Context, g *Group, failures []*Failure, options FailOptions,
) (handledCount int, storedBytes int64, err error) {
	failures = failures[:min(len(failures), maxFailuresPerCall)]
	args := append(s.newGroupArgs(g, 1+5*len(failures)), options.IsLeaseExpiry)
	bytes := 0
	for _, f := range failures {
		header := wireFailureHeader{
			IsDead:         f.IsDead,
			IsolationLevel: uint8(f.Isolation),
			Attempts:       uint32(f.Attempts),
			Delay:          uint64(limits.ToMillis(f.Delay)),
			MessageBytes:   uint32(f.MessageBytes),
		}
		args = append(args, encodeTokenRange(f.Token, 1), header.encode(), &f.MessageID, f.Copy, &f.Reason)
		if bytes += len(f.Copy) + len(f.Reason); bytes >= maxFailureBytesPerCall {
			break
		}
	}
	r, err := s.call(ctx, &g.keyspace, failFunction.choose(options.AllowsOOM), args...)
	if err != nil {
		return 0, 0, err
	}
	r.readCurrentParts(len(failures), func(index, _, _ int) { failures[index].WasCurrent = true })
	return r.readCount(len(failures)), r.readNumber(), r.getError()
}

// ExpiredLease is a delivery whose ack timeout has passed or whose consumer has crashed.
type ExpiredLease struct {
	Token ident.Token
	// EarlierExpiryCount is the number of the message's earlier lease expiries.
	EarlierExpiryCount int
	Isolation          IsolationLevel
	HasCrashed         bool
	// IsOnlyInPartition reports that the consumer had no other delivery in this partition, and IsOnlyPartition that it
	// had none in any other.
	IsOnlyInPartition, IsOnlyPartition bool
	ConsumerName                       string
}

// FindExpiredLeases returns a bounded number of expired leases.
func (s *Store) FindExpiredLeases(ctx context.Context, g *Group) ([]ExpiredLease, error) {
	r, err := s.callOnGroup(ctx, g, findExpiredLeasesFunction)
	if err != nil {
		return nil, err
	}
	var leases []ExpiredLease
	for list := r.readList(); list.hasMore(); {
		item := list.readList()
		token := item.parseBatchName(g.Partition, item.readText(), uint8(item.readNumber()))
		token.Nonce = uint32(item.readNumber())
		token.Salt = uint32(item.readNumber())
		token.Serial = uint64(item.readNumber())
		token.Attempt = int32(item.readNumber())
		leases = append(leases, ExpiredLease{
			Token:              token,
			EarlierExpiryCount: int(item.readNumber()),
			Isolation:          IsolationLevel(item.readNumber()),
			HasCrashed:         item.readBool(),
			IsOnlyInPartition:  item.readBool(),
			IsOnlyPartition:    item.readBool(),
			ConsumerName:       item.readText(),
		})
	}
	return leases, r.getError()
}
