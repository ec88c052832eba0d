package load

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/historycheck"
)

// keyCount is the number of ordering keys. All publishers share them, so that one key's messages
// pass through different brokers.
const keyCount = 500

type publisher struct {
	*Load
	random *rand.Rand
}

func (p *publisher) run(ctx context.Context) {
	for p.rateLimiter.WaitN(ctx, p.config.BatchSize) == nil {
		if !p.backlogExceeded.Load() {
			p.publishBatch(ctx)
		}
	}
}

// sampleFeature returns true with the given probability in a mixed load, and false in a plain one.
func (p *publisher) sampleFeature(probability float64) bool {
	return p.config.Mixed && p.random.Float64() < probability
}

func (p *publisher) publishBatch(ctx context.Context) {
	specs := p.generateSpecs()
	callIndex := p.History.BeginPublish(time.Now(), specs)
	request := p.buildRequest(callIndex, specs)
	idempotent := request.GetIdempotencyKey() != "" || request.GetMessages()[0].GetIdempotencyKey() != ""

	ids, outcome := p.sendRequest(ctx, callIndex, request)
	retryDeadline := time.Now().Add(retryTimeout)
	for outcome != historycheck.Confirmed {
		if !sleepContext(ctx, retryDelay) || !idempotent || time.Now().After(retryDeadline) {
			return
		}
		ids, outcome = p.sendRequest(ctx, callIndex, request)
	}
	if idempotent && p.sampleFeature(0.1) {
		p.sendRequest(ctx, callIndex, request)
	}
	if specs[0].Delay != 0 && p.sampleFeature(0.5) {
		p.cancelMessages(ctx, callIndex, ids[:(len(ids)+1)/2])
	}
}

// generateSpecs chooses the key, delay and priority of each message of the next call.
func (p *publisher) generateSpecs() []historycheck.MessageSpec {
	keyed := p.config.AllKeyed || p.sampleFeature(0.15)
	delayed := p.sampleFeature(0.05)
	prioritized := p.sampleFeature(0.05)
	specs := make([]historycheck.MessageSpec, p.config.BatchSize)
	for i := range specs {
		if keyed {
			specs[i].Key = "key-" + strconv.Itoa(p.random.IntN(keyCount))
		}
		if delayed {
			specs[i].Delay = time.Duration(1+p.random.IntN(4)) * 250 * time.Millisecond
		}
		if prioritized {
			specs[i].Priority = leatv1.Priority(p.random.IntN(len(leatv1.Priority_name)))
		}
	}
	return specs
}

func (p *publisher) buildRequest(callIndex uint32, specs []historycheck.MessageSpec) *leatv1.PublishRequest {
	request := &leatv1.PublishRequest{Topic: p.config.Topic, Messages: make([]*leatv1.Message, len(specs))}
	idempotencyKey := strconv.FormatUint(uint64(callIndex), 10)
	deduplicateEachMessage := p.sampleFeature(0.05)
	if !deduplicateEachMessage && p.sampleFeature(0.5) {
		request.IdempotencyKey = idempotencyKey
	}
	for i, spec := range specs {
		message := &leatv1.Message{
			Data:     historycheck.NewPayload(historycheck.MessageRef{Call: callIndex, Index: uint32(i)}),
			Key:      spec.Key,
			Priority: spec.Priority,
		}
		if spec.Delay != 0 {
			message.Delay = durationpb.New(spec.Delay)
		}
		if deduplicateEachMessage {
			message.IdempotencyKey = idempotencyKey + "." + strconv.Itoa(i)
		}
		request.Messages[i] = message
	}
	return request
}

// sendRequest makes one attempt of a publish call, and records its outcome.
func (p *publisher) sendRequest(
	ctx context.Context, callIndex uint32, request *leatv1.PublishRequest,
) (ids []string, outcome historycheck.Outcome) {
	response, err := p.clients.callOnce(ctx, stubs.Publish, request)
	outcome = classifyOutcome(err)
	// A rejection is atomic only if the request has a single partition.
	first := request.GetMessages()[0]
	maySpanPartitions := p.partitionCount > 1 && (first.GetKey() != "" || first.GetIdempotencyKey() != "")
	if outcome == historycheck.Rejected && maySpanPartitions {
		outcome = historycheck.Unknown
	}
	for _, result := range response.GetResults() {
		ids = append(ids, result.GetId())
	}
	p.History.RecordPublishResult(time.Now(), callIndex, outcome, ids)
	return ids, outcome
}

// cancelMessages cancels the first len(ids) messages of a call, and records the outcomes.
func (p *publisher) cancelMessages(ctx context.Context, callIndex uint32, ids []string) {
	response, err := p.clients.callOnce(ctx, stubs.Cancel, &leatv1.CancelRequest{Topic: p.config.Topic, Ids: ids})
	for i, id := range ids {
		outcome := classifyOutcome(err)
		if err == nil && !slices.Contains(response.GetCancelledIds(), id) {
			outcome = historycheck.Rejected
		}
		p.History.RecordCancelResult(historycheck.MessageRef{Call: callIndex, Index: uint32(i)}, outcome)
	}
}
