package redisconn

import (
	"strconv"
	"testing"

	"github.com/leatmq/leat/internal/testutil/redistest"
)

func BenchmarkCall(b *testing.B) {
	keys := make([]string, 20)
	for i := range keys {
		keys[i] = "leat:{tag}:" + strconv.Itoa(i)
	}
	payload := make([]byte, 200)
	for name, replicaCount := range map[string]int{"no replica": 0, "one replica": 1} {
		b.Run(name, func(b *testing.B) {
			conn := connect(b, redistest.Start(b, redistest.Options{Replicas: replicaCount}).URL(), defaultOptions)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := conn.Call(b.Context(), durableIncr, keys, payload); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
