package grpcapi

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestReadPermitIsRevokedOnlyWhenSendersStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newReadPermitPool()
		var readingCount atomic.Int32
		finishReads := make(chan struct{})
		for range 2 * readPermitCount {
			go func() {
				permit, err := pool.acquire(t.Context())
				if !assert.NoError(t, err) {
					return
				}
				permit.startReading()
				readingCount.Add(1)
				<-finishReads
				permit.stopReading()
				permit.Release()
			}()
		}
		for range 100 {
			pool.receiveBuffers.Put(pool.receiveBuffers.Get(minReadBytes))
			time.Sleep(readCheckInterval / 3)
		}
		assert.EqualValues(t, readPermitCount, readingCount.Load(), "while bytes arrive")
		time.Sleep(3 * readCheckInterval)
		assert.EqualValues(t, 2*readPermitCount, readingCount.Load(), "after the senders stall")

		close(finishReads)
		synctest.Wait()
		assert.Len(t, pool.available, readPermitCount)
	})
}
