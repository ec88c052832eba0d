package dispatch

import (
	"fmt"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/frame"
	"github.com/leatmq/leat/internal/broker/settle"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/store/entry"
)

// deliveryClassifier splits the leased messages of one fetch into those to deliver and those to settle.
type deliveryClassifier struct {
	group          *catalog.Group
	nowMs          int64
	deliveredCount int

	lostTokens, expiredTokens, filteredTokens []ident.Token
	// excessTokens are deliverable, but exceed their consumer's credit or frame.
	excessTokens []ident.Token
	// undeliverable become dead letters.
	undeliverable []*store.Failure
}

func (d *deliveryClassifier) getSkippedCount() int {
	return len(d.lostTokens) + len(d.expiredTokens) + len(d.filteredTokens) + len(d.undeliverable)
}

// classifyLeases returns a frame of up to credit deliveries for a consumer.
func (d *deliveryClassifier) classifyLeases(c *consumer, leases []store.Lease, credit int) fetchResult {
	if len(leases) == 0 {
		return fetchResult{}
	}
	leasedCount := 0
	for i := range leases {
		leasedCount += len(leases[i].Indexes)
	}
	result := fetchResult{
		frame:      frame.New(d.group.Scope, c.asText, min(leasedCount, credit)),
		lastSerial: leases[len(leases)-1].Token.Serial,
	}
	for i := range leases {
		token := leases[i].Token
		for _, token.Index = range leases[i].Indexes {
			message, isDeliverable := d.decodeMessage(&leases[i], token)
			switch {
			case !isDeliverable:
			case len(result.frame.Deliveries) >= credit || !result.frame.Fits(message.Bytes()):
				// No later message may overtake this one.
				credit = 0
				d.excessTokens = append(d.excessTokens, token)
			case c.autoAck:
				result.frame.Add(message).Attempt = token.Attempt
				result.autoAckTokens = append(result.autoAckTokens, token)
			default:
				result.frame.AddToken(message, token)
			}
		}
	}
	d.deliveredCount += len(result.frame.Deliveries)
	return result
}

// decodeMessage returns a leased message and true, or records why it is not deliverable.
func (d *deliveryClassifier) decodeMessage(lease *store.Lease, token ident.Token) (entry.Message, bool) {
	var (
		m   entry.Message
		err error
	)
	if lease.Copy != "" {
		m, err = entry.DecodeCopy(lease.Copy)
	} else {
		m, err = lease.Content.Find(token)
	}
	isMatch := true
	switch {
	case m.Record == nil:
		d.lostTokens = append(d.lostTokens, token)
		return m, false
	case err != nil:
		err = fmt.Errorf("the entry in Redis cannot be decoded: %w", err)
	case m.Expired(d.nowMs):
		d.expiredTokens = append(d.expiredTokens, token)
		return m, false
	case d.group.Filter != nil:
		isMatch, err = d.group.Filter.Match(m.Record)
	}
	if err == nil && isMatch && m.Bytes() > limits.MaxDeliveryBytes {
		err = fmt.Errorf("the message has %d bytes, but a gRPC client accepts at most %d",
			m.Bytes(), limits.MaxDeliveryBytes)
	}
	if err != nil {
		d.undeliverable = append(d.undeliverable, &store.Failure{
			Token:         token,
			RetryDecision: store.RetryDecision{IsDead: true, Attempts: token.Attempt},
			Reason:        settle.TruncateReason(err.Error()),
		})
	} else if !isMatch {
		d.filteredTokens = append(d.filteredTokens, token)
	}
	return m, err == nil && isMatch
}
