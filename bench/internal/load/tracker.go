package load

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// publishGracePeriod lets the publish calls that are in progress at Spec.TimeLimit complete before the
// first scheduled message is due.
const publishGracePeriod = 200 * time.Millisecond

// Message is a message for a driver to publish.
type Message struct {
	Data           []byte
	Key            string
	IdempotencyKey string
	Attributes     Attributes
	DeliverTime    time.Time // zero means immediately
}

// MessageTracker generates the messages of a run, and tracks their deliveries.
type MessageTracker struct {
	Checkers []*DeliveryChecker // indexed by group

	spec           Spec
	templates      *templates
	keys           []string
	startTime      time.Time
	nextSequences  []atomic.Int64 // by publisher: its highest sequence number plus 1
	publishedCount atomic.Int64
	// availableOffsets has, by sequence number, the time after startTime at which a message became
	// deliverable. It is nil unless the spec measures latency.
	availableOffsets []atomic.Int64
	deliverySignal   chan struct{}
	firstError       atomic.Pointer[error]
}

// NewMessageTracker returns a tracker for spec, which must be a result of Spec.Scale.
func NewMessageTracker(spec Spec) *MessageTracker {
	t := &MessageTracker{
		spec:           spec,
		templates:      getTemplates(spec),
		nextSequences:  make([]atomic.Int64, spec.PublisherCount),
		deliverySignal: make(chan struct{}, 1),
	}
	for keyIndex := range spec.KeyCount {
		t.keys = append(t.keys, "customer-"+strconv.Itoa(keyIndex))
	}
	if spec.MeasuresLatency() {
		t.availableOffsets = make([]atomic.Int64, spec.MessageCount)
	}
	for range spec.GroupCount {
		t.Checkers = append(t.Checkers, newDeliveryChecker(t))
	}
	t.startTime = time.Now()
	return t
}

// FirstDeliverTime returns the earliest delivery time of a spec with Scheduled.
func (t *MessageTracker) FirstDeliverTime() time.Time {
	return t.startTime.Add(t.spec.TimeLimit + publishGracePeriod)
}

// GenerateBatch returns the batch at batchIndex, and counts it as published. Publisher p must request
// the batches p, p+PublisherCount and so on, in that order.
func (t *MessageTracker) GenerateBatch(batchIndex int) []Message {
	firstSequence := batchIndex * t.spec.BatchSize
	batch := make([]Message, min(t.spec.BatchSize, t.spec.MessageCount-firstSequence))
	byteCount := 0
	for i := range batch {
		byteCount += len(t.templates.getPayload(firstSequence + i))
	}
	buffer := make([]byte, 0, byteCount)
	for i := range batch {
		start := len(buffer)
		buffer = append(buffer, t.templates.getPayload(firstSequence+i)...)
		batch[i].Data = buffer[start:len(buffer):len(buffer)]
		t.populateMessage(&batch[i], firstSequence+i)
	}
	t.nextSequences[t.spec.getPublisherIndex(firstSequence)].Store(int64(firstSequence + len(batch)))
	t.publishedCount.Add(int64(len(batch)))
	return batch
}

func (t *MessageTracker) populateMessage(message *Message, sequence int) {
	spec := &t.spec
	writeSequence(message.Data, sequence)
	if spec.KeyCount > 0 {
		message.Key = t.keys[spec.getKeyIndex(sequence)]
	}
	if spec.Deduplicate {
		message.IdempotencyKey = strconv.FormatUint(hashSequence(sequence), 16)
	}
	if spec.AttributeCount > 0 {
		message.Attributes = t.templates.getAttributes(sequence)
	}
	if spec.Scheduled {
		message.DeliverTime = t.getDeliverTime(sequence)
	}
	if spec.Delay > 0 {
		message.DeliverTime = time.Now().Add(spec.Delay)
	}
	if spec.MeasuresLatency() {
		t.availableOffsets[sequence].Store(int64(time.Since(t.startTime) + spec.Delay))
	}
}

func (t *MessageTracker) getDeliverTime(sequence int) time.Time {
	return t.FirstDeliverTime().Add(time.Duration(hashSequence(sequence) % uint64(t.spec.ScheduleSpread+1)))
}

// PublishedCount returns the number of messages generated so far.
func (t *MessageTracker) PublishedCount() int { return int(t.publishedCount.Load()) }

// CountDeliveries returns the delivery count of the slowest group, and the sum over all groups.
func (t *MessageTracker) CountDeliveries() (minCount, totalCount int) {
	minCount = t.spec.MessageCount
	for _, checker := range t.Checkers {
		count := int(checker.deliveredCount.Load())
		minCount = min(minCount, count)
		totalCount += count
	}
	return minCount, totalCount
}

// CountBacklog returns the number of published messages that the slowest group has not received.
func (t *MessageTracker) CountBacklog() int {
	minCount, _ := t.CountDeliveries()
	return t.PublishedCount() - minCount
}

// DeliverySignal returns a channel that is readable after a delivery, if the spec has Lockstep. It
// supports one reader.
func (t *MessageTracker) DeliverySignal() <-chan struct{} { return t.deliverySignal }

// Err returns the first verification failure, or nil.
func (t *MessageTracker) Err() error {
	if err := t.firstError.Load(); err != nil {
		return *err
	}
	return nil
}

func (t *MessageTracker) recordErrorf(format string, args ...any) {
	t.firstError.CompareAndSwap(nil, new(fmt.Errorf(format, args...)))
}

// ComputeLatency returns a quantile of the time from publishing, or from the delivery time of a delayed
// message, until the first group received it. The first tenth of the deliveries is excluded as warm-up.
func (t *MessageTracker) ComputeLatency(quantile float64) time.Duration {
	checker := t.Checkers[0]
	checker.mu.Lock()
	defer checker.mu.Unlock()
	sorted := slices.Sorted(slices.Values(checker.latencies[len(checker.latencies)/10:]))
	return sorted[int(quantile*float64(len(sorted)-1))]
}
