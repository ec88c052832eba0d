package load

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// A payload starts with its sequence number in hexadecimal. The rest is a copy of a template.
const (
	payloadPrefix = `{"n":"00000000",`
	sequenceStart = len(`{"n":"`)
	sequenceEnd   = sequenceStart + 8
)

const (
	// totalTemplateBytes exceeds every batch and compression window, so that no system benefits from the
	// reuse of a template.
	totalTemplateBytes = 32 << 20
	maxTemplateCount   = 1 << 18
	attributeSetCount  = 4096
)

// Attributes is one set of attributes, in both representations that the client libraries accept.
type Attributes struct {
	Map    map[string]string
	Header map[string][]string
}

// templates holds the pseudo-random payloads and attributes that messages are copied from.
type templates struct {
	payloads   [][]byte
	attributes []Attributes
}

type templateConfig struct {
	payloadBytes, attributeCount int
	incompressible               bool
}

// templateCache holds the most recent templates, which the runs of one workload share.
var templateCache struct {
	sync.Mutex
	config    templateConfig
	templates *templates
}

func getTemplates(spec Spec) *templates {
	config := templateConfig{spec.PayloadBytes, spec.AttributeCount, spec.Incompressible}
	templateCache.Lock()
	defer templateCache.Unlock()
	if templateCache.templates == nil || templateCache.config != config {
		templateCache.config = config
		templateCache.templates = generateTemplates(config)
	}
	return templateCache.templates
}

func generateTemplates(config templateConfig) *templates {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	t := &templates{}
	buffer := make([]byte, 0, totalTemplateBytes+config.payloadBytes+1024)
	for len(buffer) < totalTemplateBytes && len(t.payloads) < maxTemplateCount {
		start := len(buffer)
		buffer = appendEventFields(append(buffer, payloadPrefix...), random)
		if config.payloadBytes > 0 {
			for len(buffer) < start+config.payloadBytes {
				buffer = appendEventFields(append(buffer, '{'), random)
			}
			buffer = buffer[:start+config.payloadBytes]
		}
		if config.incompressible {
			_, _ = source.Read(buffer[start+sequenceEnd:]) // never fails
		}
		t.payloads = append(t.payloads, buffer[start:len(buffer):len(buffer)])
	}
	if config.attributeCount == 0 {
		return t
	}
	for range attributeSetCount {
		attributes := Attributes{Map: map[string]string{}, Header: map[string][]string{}}
		for i := range config.attributeCount {
			name := fmt.Sprintf("attribute-%02d", i)
			value := fmt.Sprintf("%08x", random.Uint32())
			attributes.Map[name] = value
			attributes.Header[name] = []string{value}
		}
		t.attributes = append(t.attributes, attributes)
	}
	return t
}

// appendEventFields appends the fields and the closing brace of a JSON event with random values.
func appendEventFields(buffer []byte, random *rand.Rand) []byte {
	chooseOne := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	eventTime := time.Unix(1_800_000_000, random.Int64N(int64(time.Hour))).UTC()
	return fmt.Appendf(buffer,
		`"id":"%016x","type":"order.%s","customer":%d,"sku":"SKU-%05d","quantity":%d,`+
			`"amount":%d.%02d,"currency":"%s","country":"%s","time":"%s"}`,
		random.Uint64(), chooseOne("created", "paid", "shipped", "cancelled"),
		random.IntN(1_000_000), random.IntN(100_000), 1+random.IntN(9),
		random.IntN(1000), random.IntN(100), chooseOne("EUR", "USD", "GBP", "JPY"),
		chooseOne("DE", "US", "GB", "JP", "FR", "BR", "IN", "CA"), eventTime.Format("2006-01-02T15:04:05.000Z"))
}

func (t *templates) getPayload(sequence int) []byte { return t.payloads[sequence%len(t.payloads)] }

func (t *templates) getAttributes(sequence int) Attributes {
	return t.attributes[sequence%len(t.attributes)]
}

func writeSequence(payload []byte, sequence int) {
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], uint32(sequence))
	hex.Encode(payload[sequenceStart:], raw[:])
}

func readSequence(payload []byte) (sequence int, ok bool) {
	if len(payload) < sequenceEnd {
		return 0, false
	}
	var raw [4]byte
	_, err := hex.Decode(raw[:], payload[sequenceStart:sequenceEnd])
	return int(binary.BigEndian.Uint32(raw[:])), err == nil
}
