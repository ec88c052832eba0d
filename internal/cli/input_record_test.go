package cli

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
)

func TestParseRecordAcceptsCommonValueFormats(t *testing.T) {
	t.Parallel()
	for _, deliverTime := range []string{"2027-01-31 09:00:00Z", "2027-01-31T10:00:00+0100"} {
		line := fmt.Sprintf(`{"Text": "a", "deliver_time": %q, "ttl": "2 days", "priority": "HIGH", "key": null, `+
			`"publish_time": "2027-01-31 08:00"}`, deliverTime)
		var message client.Message
		require.NoError(t, parseRecord([]byte(line), &message))
		message.DeliverTime = message.DeliverTime.UTC()
		assert.Equal(t, client.Message{
			Data: []byte("a"), TTL: 48 * time.Hour, Priority: client.PriorityHigh,
			DeliverTime: time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC),
		}, message)
	}
}

func TestParseRecordAcceptsEveryOutputField(t *testing.T) {
	t.Parallel()
	for field := range reflect.TypeFor[record]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "text" {
			assert.NoError(t, parseRecord(fmt.Appendf(nil, `{"text": "a", %q: null}`, name), new(client.Message)))
		}
	}
}

func TestParseRecordErrorNamesCause(t *testing.T) {
	t.Parallel()
	for line, expected := range map[string]string{
		`[{"text": "a"}]`:                                   "expected one JSON object on each line, got an array",
		`{"text": "a"`:                                      "unexpected end of JSON",
		`{"text": "a"},`:                                    "invalid JSON at byte 14",
		`{"text": "\ud800"}`:                                "invalid surrogate pair",
		`{"text": "a", "text": "b"}`:                        `duplicate field "text"`,
		`{"text": "a", "customer": 7}`:                      `unknown field "customer"`,
		`{"text": {"id": 7}}`:                               `"text" must be a string, got an object`,
		`{"data": "plain text"}`:                            `"data" must be a base64 string`,
		`{"text": "a", "attributes": []}`:                   `"attributes" must be an object, got an array`,
		`{"text": "a", "attributes": {"n": 1}}`:             `"attributes.n" must be a string, got a number`,
		`{"text": "a", "delay": "30"}`:                      `"delay": expected a duration with a unit`,
		`{"deliver_time": "2027-01-31 09:00", "text": "a"}`: `"deliver_time": expected a time of day and a time zone`,
	} {
		assert.ErrorContains(t, parseRecord([]byte(line), new(client.Message)), expected, line)
	}
}
