package frame

const (
	minSizerBytes = 32 << 10
	maxSizerBytes = 256 << 10
)

// Sizer limits the size of a stream's next frame. An unread frame stays in the broker's memory, so frames start small
// and grow in proportion to the bytes already sent.
type Sizer struct{ sentBytes int }

// Bytes returns the size at which the next frame is closed.
func (s *Sizer) Bytes() int { return min(max(s.sentBytes/8, minSizerBytes), maxSizerBytes) }

// RecordSent records that a frame of that many bytes was sent.
func (s *Sizer) RecordSent(bytes int) { s.sentBytes += bytes }
