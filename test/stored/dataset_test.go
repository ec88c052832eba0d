//go:build unix

package stored

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

// The group name in every topic, and a non-default setting of that group.
const (
	groupName   = "workers"
	maxAttempts = 7
)

// dataSet is a dump of Redis and the topics that a broker must find in it. Its field names are stored in testdata.
type dataSet struct {
	// Until is the earliest expiry of its delays, leases, retention and idempotency keys.
	Until  time.Time
	Topics []topic
	// Keys maps each Redis key to its DUMP value.
	Keys map[string][]byte
}

type topic struct {
	Name       string
	Partitions int32
	Layout     leatv1.Layout
	StreamKey  string `json:",omitempty"`
	Messages   []*record
}

// record is a message and the state in which the writer left it. Text is unique.
type record struct {
	State          state
	Text           string
	ID             string            `json:",omitempty"` // empty for an external entry
	Key            string            `json:",omitempty"`
	Attributes     map[string]string `json:",omitempty"`
	Priority       leatv1.Priority   `json:",omitzero"`
	IdempotencyKey string            `json:",omitempty"`
	// CallKey is the idempotency_key of the request, which contained only this message.
	CallKey string `json:",omitempty"`
	Token   string `json:",omitempty"`
}

// state values are stored in testdata, so they must not change.
type state string

const (
	retained   state = "history"
	acked      state = "acknowledged beside unsettled messages"
	inFlight   state = "in flight"
	orphaned   state = "in flight on a dead broker"
	released   state = "released"
	retrying   state = "retrying"
	behindKey  state = "waiting behind a key"
	dead       state = "dead"
	ready      state = "ready"
	scheduled  state = "scheduled"
	nackReason       = "it failed on purpose"
)

func (r *record) toMessage() *leatv1.Message {
	return &leatv1.Message{
		Text:           r.Text,
		Key:            r.Key,
		Attributes:     r.Attributes,
		Priority:       r.Priority,
		IdempotencyKey: r.IdempotencyKey,
	}
}

// dumpKeys dumps every key without a TTL. The others would have expired when the data set is read.
func dumpKeys(t *testing.T, redis *redistest.Redis) map[string][]byte {
	t.Helper()
	keys, err := redis.Keys("*")
	require.NoError(t, err)
	dumps := map[string][]byte{}
	for _, key := range keys {
		ttl, err := redis.Client().TTL(t.Context(), key).Result()
		require.NoError(t, err)
		if ttl == -1 {
			dumps[key], err = redis.Client().Dump(t.Context(), key).Bytes()
			require.NoError(t, err)
		}
	}
	return dumps
}

// isPortable reports whether every dump has RDB version 10, which Redis 7.0 writes and all supported servers read.
func (d *dataSet) isPortable() bool {
	const trailer = 10 // the version, then a checksum of 8 bytes
	for _, value := range d.Keys {
		if binary.LittleEndian.Uint16(value[len(value)-trailer:]) != 10 {
			return false
		}
	}
	return true
}
