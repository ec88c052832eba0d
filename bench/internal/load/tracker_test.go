package load

import (
	"encoding/json/jsontext"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func toDeliveries(batch []Message) []Delivery {
	deliveries := make([]Delivery, len(batch))
	for i, message := range batch {
		deliveries[i] = Delivery{
			Data:         message.Data,
			Key:          message.Key,
			GetAttribute: func(name string) string { return message.Attributes.Map[name] },
		}
	}
	return deliveries
}

func TestCheckDeliveryDetectsEachViolation(t *testing.T) {
	for name, testCase := range map[string]struct {
		expectedError string
		mutate        func([]Delivery)
		isScheduled   bool
	}{
		"valid":              {"", func([]Delivery) {}, false},
		"flipped bit":        {"corrupted", func(d []Delivery) { d[1].Data[50] ^= 1 }, false},
		"changed first byte": {"corrupted", func(d []Delivery) { d[1].Data[0] = '[' }, false},
		"truncated payload":  {"corrupted", func(d []Delivery) { d[1].Data = d[1].Data[:50] }, false},
		"wrong key":          {"corrupted", func(d []Delivery) { d[1].Key = "other" }, false},
		"missing attributes": {"corrupted", func(d []Delivery) { d[1].GetAttribute = nil }, false},
		"duplicate":          {"twice", func(d []Delivery) { d[4] = d[0] }, false},
		"reordered":          {"same key", func(d []Delivery) { d[0], d[1] = d[1], d[0] }, false},
		"empty payload":      {"never published", func(d []Delivery) { d[4] = Delivery{} }, false},
		"unknown sequence":   {"never published", func(d []Delivery) { writeSequence(d[1].Data, 7) }, false},
		"early":              {"early", func([]Delivery) {}, true},
	} {
		t.Run(name, func(t *testing.T) {
			tracker := NewMessageTracker(Spec{
				MessageCount: 10, BatchSize: 5, KeyCount: 1, AttributeCount: 2,
				Scheduled: testCase.isScheduled, TimeLimit: time.Hour,
			}.Scale(1))
			deliveries := toDeliveries(tracker.GenerateBatch(0))
			testCase.mutate(deliveries)
			for _, delivery := range deliveries {
				tracker.Checkers[0].CheckDelivery(delivery)
			}
			if testCase.expectedError == "" {
				assert.NoError(t, tracker.Err())
			} else {
				assert.ErrorContains(t, tracker.Err(), testCase.expectedError)
			}
		})
	}
}

func TestCheckDeliveryCountsFailedMessageOnlyAfterRetry(t *testing.T) {
	tracker := NewMessageTracker(Spec{MessageCount: 1, FailureInterval: 10, GroupCount: 2}.Scale(1))
	delivery := toDeliveries(tracker.GenerateBatch(0))[0]
	for retryCount, expected := range []Disposition{Retry, Ack} {
		assert.Equal(t, expected, tracker.Checkers[0].CheckDelivery(delivery))
		minCount, totalCount := tracker.CountDeliveries()
		assert.Zero(t, minCount)
		assert.Equal(t, retryCount, totalCount)
	}
}

func TestGenerateBatchReturnsDistinctJSONEventsOfAbout200Bytes(t *testing.T) {
	batch := NewMessageTracker(Spec{MessageCount: 1000, BatchSize: 1000}.Scale(1)).GenerateBatch(0)
	for i, message := range batch[1:] {
		require.True(t, jsontext.Value(message.Data).IsValid(), "%s", message.Data)
		require.InDelta(t, 200, len(message.Data), 15)
		require.NotEqual(t, batch[i].Data[sequenceEnd:], message.Data[sequenceEnd:])
	}
}
