package client

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// encodedRequest is a request in wire format, as chunks to concatenate.
type encodedRequest [][]byte

// codec is the protobuf codec. It uses vtprotobuf's generated methods where a message has them.
type codec struct{}

func (codec) Name() string { return proto.Name }

func (codec) Marshal(value any) (mem.BufferSlice, error) {
	switch value := value.(type) {
	case encodedRequest:
		buffers := make(mem.BufferSlice, len(value))
		for i, chunk := range value {
			buffers[i] = mem.SliceBuffer(chunk)
		}
		return buffers, nil
	case interface{ MarshalVT() ([]byte, error) }:
		data, err := value.MarshalVT()
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	default:
		return encoding.GetCodecV2(proto.Name).Marshal(value)
	}
}

// Unmarshal copies the decoded fields, so that retaining one id does not retain its whole frame.
func (codec) Unmarshal(data mem.BufferSlice, value any) error {
	message, ok := value.(interface {
		Reset()
		UnmarshalVT([]byte) error
	})
	if !ok {
		return encoding.GetCodecV2(proto.Name).Unmarshal(data, value)
	}
	message.Reset()
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	return message.UnmarshalVT(buffer.ReadOnlyData())
}
