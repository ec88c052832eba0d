package historycheck

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const payloadBytes = 48

// NewPayload encodes ref, followed by pseudorandom bytes seeded with it. A subscriber can therefore
// identify the message and detect a change to any byte.
func NewPayload(ref MessageRef) []byte {
	data := make([]byte, 0, payloadBytes)
	data = binary.BigEndian.AppendUint32(data, ref.Call)
	data = binary.BigEndian.AppendUint32(data, ref.Index)
	random := rand.NewPCG(uint64(ref.Call), uint64(ref.Index))
	for len(data) < payloadBytes {
		data = binary.BigEndian.AppendUint64(data, random.Uint64())
	}
	return data
}

// NewObservation returns the observation of event for a delivery whose data should come from NewPayload.
func NewObservation(at time.Time, event Event, group int, delivery *leatv1.Delivery) Observation {
	observation := Observation{
		At: at, Event: event, Group: group, ID: delivery.GetId(), Key: delivery.GetKey(), Corrupt: true,
	}
	if data := delivery.GetData(); len(data) == payloadBytes {
		observation.Ref = MessageRef{binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:])}
		observation.Corrupt = !bytes.Equal(data, NewPayload(observation.Ref))
	}
	return observation
}
