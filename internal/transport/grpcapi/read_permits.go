package grpcapi

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/mem"
)

const (
	// readPermitCount is the number of Publish requests that may be in the process of being read, or decoded and
	// waiting for the memory budget. The size of a request is unknown until it has been read.
	readPermitCount = 4
	// If no permit is free and the server has received less than minReadBytes in readCheckInterval, the permits are
	// held by slow senders.
	readCheckInterval = 100 * time.Millisecond
	minReadBytes      = 512 << 10
)

// readPermitPool bounds the memory of the Publish requests that the memory budget does not cover yet. Requests
// without a permit stay unread, and HTTP/2 flow control blocks their senders.
type readPermitPool struct {
	available      chan *readPermit
	receiveBuffers countingBufferPool
}

func newReadPermitPool() *readPermitPool {
	pool := &readPermitPool{available: make(chan *readPermit, readPermitCount)}
	pool.receiveBuffers.BufferPool = mem.DefaultBufferPool()
	for range readPermitCount {
		pool.addPermit()
	}
	return pool
}

func (p *readPermitPool) addPermit() {
	permit := &readPermit{pool: p}
	permit.timer = time.AfterFunc(time.Hour, permit.revokeIfSlow)
	permit.timer.Stop()
	p.available <- permit
}

func (p *readPermitPool) acquire(ctx context.Context) (*readPermit, error) {
	select {
	case permit := <-p.available:
		return permit, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// The states of a readPermit.
const (
	permitIdle int32 = iota
	permitReading
	// permitRevoked is final: the request is still read, but a new permit has replaced this one in the pool.
	permitRevoked
)

// readPermit allows its holder to read one request.
type readPermit struct {
	pool  *readPermitPool
	timer *time.Timer
	state atomic.Int32
	// receivedBytesAtCheck is the pool's byte count when the timer was last set.
	receivedBytesAtCheck atomic.Int64
}

func (p *readPermit) startReading() {
	p.state.Store(permitReading)
	p.scheduleCheck()
}

func (p *readPermit) stopReading() {
	p.timer.Stop()
	p.state.CompareAndSwap(permitReading, permitIdle)
}

// Release returns the permit to its pool, unless it was revoked. It must follow stopReading.
func (p *readPermit) Release() {
	if p.state.Load() != permitRevoked {
		p.pool.available <- p
	}
}

func (p *readPermit) scheduleCheck() {
	p.receivedBytesAtCheck.Store(p.pool.receiveBuffers.totalBytes.Load())
	p.timer.Reset(readCheckInterval)
}

func (p *readPermit) revokeIfSlow() {
	receivedBytes := p.pool.receiveBuffers.totalBytes.Load() - p.receivedBytesAtCheck.Load()
	if len(p.pool.available) > 0 || receivedBytes >= minReadBytes {
		if p.state.Load() == permitReading {
			p.scheduleCheck()
		}
	} else if p.state.CompareAndSwap(permitReading, permitRevoked) {
		p.pool.addPermit()
	}
}

// countingBufferPool measures the receive rate by the sizes of the buffers that gRPC requests.
type countingBufferPool struct {
	mem.BufferPool
	totalBytes atomic.Int64
}

func (p *countingBufferPool) Get(length int) *[]byte {
	p.totalBytes.Add(int64(length))
	return p.BufferPool.Get(length)
}
