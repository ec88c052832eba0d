package entry

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// A body is one of these bytes followed by records: uncompressed, in zstd, or in S2. S2 takes about a third of the time
// of zstd and twice the space. The values are stored.
const (
	compressionNone byte = iota
	compressionZstd
	compressionS2
)

const (
	// minCompressBytes is the size below which compression costs more than it saves.
	minCompressBytes = 1 << 10
	// maxDecompressedBytes bounds the size that a compressed body may declare. Larger bodies are not compressed.
	maxDecompressedBytes = 4 << 20
)

var getZstdEncoder = sync.OnceValue(func() *zstd.Encoder {
	return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(256<<10),
		zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), 8))))
})

var getZstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	return must(zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(maxDecompressedBytes)))
})

// must panics if err is not nil. It is for calls that can fail only through a programming error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var bufferPool = sync.Pool{New: func() any { return new([]byte) }}

// appendBody appends to b the records that write produces, and also returns their uncompressed size. It applies
// compression only if that saves more than an eighth.
func appendBody(b []byte, compression byte, write func([]byte) []byte) ([]byte, int) {
	buffer := bufferPool.Get().(*[]byte)
	defer bufferPool.Put(buffer)
	*buffer = write((*buffer)[:0])
	size := len(*buffer)
	if size >= minCompressBytes && size <= maxDecompressedBytes {
		*buffer = slices.Grow(*buffer, s2.MaxEncodedLen(size))
		compressed := (*buffer)[size:]
		if compression == compressionS2 {
			//nolint:staticcheck // S2 is a stored format, which brokers of every version must be able to read.
			compressed = s2.Encode(compressed[:cap(compressed)], *buffer)
		} else {
			compressed = getZstdEncoder().EncodeAll(*buffer, compressed)
		}
		if len(compressed) < size-size/8 {
			return append(append(slices.Grow(b, 1+len(compressed)), compression), compressed...), size
		}
	}
	return append(append(slices.Grow(b, 1+size), compressionNone), (*buffer)[:size]...), size
}

var errSizeMismatch = errors.New("body size differs from the size in the header")

// decompressBody returns the records of body, whose uncompressed length must equal size.
func decompressBody(body string, size int) ([]byte, error) {
	if body == "" {
		return nil, errors.New("body is empty")
	}
	records := []byte(body[1:])
	var err error
	switch {
	case body[0] == compressionZstd && size <= maxDecompressedBytes:
		// Spare capacity enables a faster path in the decoder.
		records, err = getZstdDecoder().DecodeAll(records, make([]byte, 0, size+64))
	case body[0] == compressionS2 && size <= maxDecompressedBytes:
		if decodedSize, _ := s2.DecodedLen(records); decodedSize != size {
			return nil, errSizeMismatch
		}
		records, err = s2.Decode(nil, records)
	case body[0] != compressionNone:
		return nil, fmt.Errorf("body has an unknown compression (%d) or is too large (%d bytes, limit %d)",
			body[0], size, maxDecompressedBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot decompress body: %w", err)
	}
	if len(records) != size {
		return nil, errSizeMismatch
	}
	return records, nil
}
