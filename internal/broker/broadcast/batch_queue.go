package broadcast

const minRingCapacity = 8

// batchQueue is a FIFO ring buffer that grows and shrinks with its length.
type batchQueue struct {
	ring         []*batch
	head, length int
}

func (q *batchQueue) peek() *batch { return q.ring[q.head] }

func (q *batchQueue) push(b *batch) {
	if q.length == len(q.ring) {
		q.resize(max(2*q.length, minRingCapacity))
	}
	q.ring[(q.head+q.length)%len(q.ring)] = b
	q.length++
}

func (q *batchQueue) pop() *batch {
	b := q.peek()
	q.ring[q.head] = nil
	q.head = (q.head + 1) % len(q.ring)
	q.length--
	if len(q.ring) > 16*minRingCapacity && q.length < len(q.ring)/4 {
		q.resize(len(q.ring) / 2)
	}
	return b
}

func (q *batchQueue) resize(capacity int) {
	ring := make([]*batch, capacity)
	for i := range q.length {
		ring[i] = q.ring[(q.head+i)%len(q.ring)]
	}
	q.ring = ring
	q.head = 0
}
