package behaviour

import (
	"crypto/rand"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/leatmq/leat/gen/leat/v1"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	high   = pb.Priority_PRIORITY_HIGH
	normal = pb.Priority_PRIORITY_NORMAL
	low    = pb.Priority_PRIORITY_LOW
)

func newMessage(payload string) *pb.Message { return &pb.Message{Text: payload} }

func newKeyedMessage(key, payload string) *pb.Message { return &pb.Message{Key: key, Text: payload} }

func newDelayedMessage(delay time.Duration, key, payload string) *pb.Message {
	return &pb.Message{Key: key, Text: payload, Delay: durationpb.New(delay)}
}

// newIncompressibleMessage returns a message with size random bytes.
func newIncompressibleMessage(size int) *pb.Message {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return &pb.Message{Data: data}
}

// newNumberedMessages returns n messages whose payload is their zero-padded index.
func newNumberedMessages(n int, options ...func(i int, m *pb.Message)) []*pb.Message {
	messages := make([]*pb.Message, n)
	for i := range messages {
		messages[i] = newMessage(fmt.Sprintf("%06d", i))
		for _, option := range options {
			option(i, messages[i])
		}
	}
	return messages
}

// withKeyCount assigns n keys round-robin, which also spreads the messages over partitions.
func withKeyCount(n int) func(int, *pb.Message) {
	return func(i int, m *pb.Message) { m.Key = fmt.Sprint("key", i%n) }
}

func withDelay(delay time.Duration) func(int, *pb.Message) {
	return func(_ int, m *pb.Message) { m.Delay = durationpb.New(delay) }
}

// withAllPriorities assigns the three priorities round-robin.
func withAllPriorities(i int, m *pb.Message) { m.Priority = []pb.Priority{high, normal, low}[i%3] }

func getPayload(d *pb.Delivery) string { return string(d.GetData()) }

func getPayloads(deliveries []*pb.Delivery) []string { return mapSlice(deliveries, getPayload) }

func getIDs(deliveries []*pb.Delivery) []string { return mapSlice(deliveries, (*pb.Delivery).GetId) }

func getTokens(deliveries ...*pb.Delivery) []string {
	return mapSlice(deliveries, (*pb.Delivery).GetAckToken)
}

func groupPayloadsByKey(deliveries []*pb.Delivery) map[string][]string {
	payloadsByKey := map[string][]string{}
	for _, d := range deliveries {
		payloadsByKey[d.GetKey()] = append(payloadsByKey[d.GetKey()], getPayload(d))
	}
	return payloadsByKey
}
