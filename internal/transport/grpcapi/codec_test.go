package grpcapi

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

func unmarshalRequest(encoded []byte, request proto.Message) (*decodeTarget, error) {
	target := &decodeTarget{message: request}
	return target, newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(encoded)}, target)
}

func TestUnmarshalDoesNotDecodeItemsOfOversizedRequest(t *testing.T) {
	encoded := bytes.Repeat(appendLengthPrefix(nil, publishMessagesField, 0), 1_000_000)
	for _, request := range []proto.Message{&leatv1.PublishRequest{}, &leatv1.AckRequest{}, &leatv1.NackRequest{}} {
		target, err := unmarshalRequest(encoded, request)
		require.NoError(t, err)
		require.ErrorContains(t, target.limitErr, "got 1000000")
		require.Zero(t, proto.Size(request))
	}
}

func FuzzUnmarshalPublishMatchesProtobuf(f *testing.F) {
	seed, err := proto.Marshal(&leatv1.PublishRequest{Topic: "t", IdempotencyKey: "i", Messages: []*leatv1.Message{
		{Data: []byte("a"), Key: "k"}, {}, {Text: "b", Attributes: map[string]string{"n": "v"}, Priority: 1},
	}})
	require.NoError(f, err)
	f.Add(seed)
	f.Add(seed[:len(seed)-9])
	f.Fuzz(func(t *testing.T, encoded []byte) {
		_, _ = unmarshalRequest(encoded, new(leatv1.PublishRequest)) // must not panic on any input
		expected, actual := new(leatv1.PublishRequest), new(leatv1.PublishRequest)
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded, expected) != nil {
			return
		}
		canonical, err := proto.Marshal(expected)
		require.NoError(t, err)
		target, err := unmarshalRequest(canonical, actual)
		require.NoError(t, err)
		require.True(t, target.limitErr != nil || proto.Equal(expected, actual))
	})
}
