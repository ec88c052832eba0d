package store

// The helpers of the generated codecs. Numbers are big-endian, and a text has a four-byte length.
const textLengthBytes = 4

func appendUint(b []byte, value uint64, size int) []byte {
	for shift := 8 * (size - 1); shift >= 0; shift -= 8 {
		b = append(b, byte(value>>shift))
	}
	return b
}

func appendBool(b []byte, value bool) []byte {
	if value {
		return append(b, 1)
	}
	return append(b, 0)
}

func appendText(b []byte, text string) []byte {
	return append(appendUint(b, uint64(len(text)), textLengthBytes), text...)
}

// wireReader returns zero values past the end of its input, and then sets isTruncated.
type wireReader struct {
	rest        string
	isTruncated bool
}

func (r *wireReader) readBytes(size int) string {
	if size > len(r.rest) {
		r.isTruncated = true
		return ""
	}
	value := r.rest[:size]
	r.rest = r.rest[size:]
	return value
}

func (r *wireReader) readUint(size int) (value uint64) {
	for _, b := range []byte(r.readBytes(size)) {
		value = value<<8 | uint64(b)
	}
	return value
}

func (r *wireReader) readText() string { return r.readBytes(int(r.readUint(textLengthBytes))) }
