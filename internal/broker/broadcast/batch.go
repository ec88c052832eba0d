package broadcast

import (
	"sync"
	"sync/atomic"
	"unicode/utf8"
	"unsafe"

	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// The estimated memory overhead, in bytes, of a decoded delivery and of each of its attributes.
const (
	deliveryOverhead  = 256
	attributeOverhead = 128
)

// batch is the deliveries of one Redis message. All matching subscribers share them, so they are immutable.
type batch struct {
	deliveries []*leatv1.Delivery
	// wireOffsets[i] is the encoded size of deliveries[:i] in a frame.
	wireOffsets []int
	// sequence increases in the order of arrival.
	sequence    uint64
	memoryBytes int64
	// refCount is the number of queues that contain the batch.
	refCount atomic.Int64

	textOnce       sync.Once
	textDeliveries []*leatv1.Delivery
}

// These empty batches mark the position of lost messages in a queue.
var (
	gapOfOne         = &batch{}
	gapOfUnknownSize = &batch{}
)

func newBatch(deliveries []*leatv1.Delivery) *batch {
	b := &batch{deliveries: deliveries, wireOffsets: make([]int, len(deliveries)+1)}
	for i, d := range deliveries {
		const tagAndLengthBytes = 4
		size := d.SizeVT() + tagAndLengthBytes
		b.wireOffsets[i+1] = b.wireOffsets[i] + size
		b.memoryBytes += int64(size + deliveryOverhead + attributeOverhead*len(d.GetAttributes()))
	}
	return b
}

func newRawBatch(channel string, payload []byte) *batch {
	return newBatch([]*leatv1.Delivery{{Channel: channel, PublishTime: timestamppb.Now(), Data: payload}})
}

func (b *batch) isGap() bool { return b.deliveries == nil }

// getWireBytes returns the encoded size of deliveries[start:end] in a frame.
func (b *batch) getWireBytes(start, end int) int { return b.wireOffsets[end] - b.wireOffsets[start] }

// getDeliveries returns the deliveries. If asText is true, each payload that is valid UTF-8 is in text.
func (b *batch) getDeliveries(asText bool) []*leatv1.Delivery {
	if !asText {
		return b.deliveries
	}
	b.textOnce.Do(func() {
		b.textDeliveries = make([]*leatv1.Delivery, len(b.deliveries))
		for i, d := range b.deliveries {
			b.textDeliveries[i] = convertToText(d)
		}
	})
	return b.textDeliveries
}

func convertToText(d *leatv1.Delivery) *leatv1.Delivery {
	if !utf8.Valid(d.GetData()) {
		return d
	}
	return &leatv1.Delivery{
		Channel:     d.GetChannel(),
		PublishTime: d.GetPublishTime(),
		Key:         d.GetKey(),
		Attributes:  d.GetAttributes(),
		Text:        unsafe.String(unsafe.SliceData(d.GetData()), len(d.GetData())), // the data is immutable
	}
}
