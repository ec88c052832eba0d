package historycheck

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Rule identifies a guarantee. Its value describes a violation.
type Rule string

// The rules that Check verifies.
const (
	Lost               Rule = "a confirmed message was neither acknowledged nor left as a dead letter"
	NeverPublished     Rule = "a delivered message was never published"
	RejectedDelivered  Rule = "a message of a rejected publish was delivered"
	CancelledDelivered Rule = "a cancelled message was delivered"
	OutOfOrder         Rule = "a key's first deliveries were out of order"
	KeyLockViolated    Rule = "a message was delivered while an earlier one with its key was unsettled"
	DeliveredEarly     Rule = "a delayed message was delivered before its due time"
	StoredTwice        Rule = "a message was stored twice, or its id changed"
	DuplicateDelivery  Rule = "a message was redelivered without a Nack, a redrive or a fault"
	NonzeroCount       Rule = "a count did not return to zero"
	LeakedRedisKey     Rule = "a Redis key remained after the topic was deleted"
)

const maxExamples = 5

// Violation counts the violations of one rule, and describes the first maxExamples.
type Violation struct {
	Count    int64
	Examples []string
}

// Report is the result of Check: the violations, and totals that show what the history covered.
type Report struct {
	// Message counts, by the outcome of their publish call.
	Confirmed, Rejected, Unknown int64
	// Counts of messages that had a key, had a delay, were cancelled, and were sent more than once.
	Keyed, Delayed, Cancelled, Resent int64
	// Counts summed over the groups. Duplicates counts redeliveries without a Nack or a redrive.
	Acked, Redriven, Dead, Duplicates int64

	FaultCount int
	Violations map[Rule]Violation
}

func (r *Report) addViolation(rule Rule, format string, args ...any) {
	violation := r.Violations[rule]
	violation.Count++
	if violation.Count <= maxExamples {
		violation.Examples = append(violation.Examples, fmt.Sprintf(format, args...))
	}
	r.Violations[rule] = violation
}

// Err returns an error that describes every violated rule, or nil if there is none.
func (r *Report) Err() error {
	var errs []error
	for _, rule := range slices.Sorted(maps.Keys(r.Violations)) {
		violation := r.Violations[rule]
		examples := strings.Join(violation.Examples, "\n\t")
		errs = append(errs, fmt.Errorf("%s (%d):\n\t%s", rule, violation.Count, examples))
	}
	return errors.Join(errs...)
}

// String formats the totals on one line.
func (r *Report) String() string {
	return fmt.Sprintf("%d faults; messages: %d confirmed, %d rejected, %d unknown, %d keyed, %d delayed, "+
		"%d cancelled, %d resent; in all groups: %d acknowledged, %d redriven, %d dead, %d duplicates; "+
		"%d rules violated",
		r.FaultCount, r.Confirmed, r.Rejected, r.Unknown, r.Keyed, r.Delayed,
		r.Cancelled, r.Resent, r.Acked, r.Redriven, r.Dead, r.Duplicates, len(r.Violations))
}
