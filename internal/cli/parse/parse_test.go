package parse

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

func TestTimeAcceptsCommonFormats(t *testing.T) {
	expected := time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2027-01-31T09:00:00Z", "2027-01-31 09:00:00Z", "2027-01-31t09:00:00z", " 2027-01-31T09:00Z ",
		"2027-01-31T10:00:00+0100", "2027-01-31 10:00:00+01", "2027-01-31 14:30:00 +05:30",
		"2027-01-31 04:00:00.000-0500", "2027-01-31 9:00:00,000 UTC", "2027-01-31 10:00:00 +0100 CET",
		"2027-01-31T10:00+01:00[Europe/Paris]", "2027/01/31 10:00:00 GMT+01:00", "20270131T090000Z",
		"Sun, 31 Jan 2027 10:00:00 +0100", "Sun, 31 Jan 2027 09:00:00 GMT", "Sun Jan 31 09:00:00 UTC 2027",
	} {
		actual, err := Time(text)
		assert.NoError(t, err, text)
		assert.Equal(t, expected, actual.UTC(), text)
	}
	actual, err := Time("2027-01-31 09:00:00.123456+00")
	require.NoError(t, err)
	assert.Equal(t, expected.Add(123456*time.Microsecond), actual.UTC())
}

func TestTimeRejectsAmbiguousAndInvalidValues(t *testing.T) {
	for _, text := range []string{"2027-01-31", "2027-01-31 09:00", "2027-01-31T09:00:00"} {
		_, err := Time(text)
		assert.ErrorIs(t, err, ErrNoTimeZone, text)
	}
	for _, text := range []string{
		"", "1801386000", "01/02/2027 09:00Z", "2027-02-30 09:00Z", "2027-01-31 25:00Z", "2027-01-31 09:00:00 CST",
		"Sun Jan 31 09:00:00 IST 2027", "2027-01-31 09:00 PM Z",
	} {
		_, err := Time(text)
		assert.ErrorIs(t, err, errInvalidTime, text)
	}
}

func TestDurationAcceptsCommonFormats(t *testing.T) {
	for expected, texts := range map[time.Duration][]string{
		0:                       {"0", "0s", "0 days"},
		1500 * time.Microsecond: {"1.5ms", "1.5 ms", "1500 µs"},
		90 * time.Second:        {"90s", " 90 s ", "90S", "1.5 min", "1 minute 30 seconds", "PT90S", "PT1M30S"},
		36 * time.Hour:          {"36h", "36H", "1.5d", "1d12h", "1d 12h", "P1DT12H"},
		14 * 24 * time.Hour:     {"14d", "2w", "2 Weeks", "P2W"},
	} {
		for _, text := range texts {
			actual, err := Duration(text)
			assert.NoError(t, err, text)
			assert.Equal(t, expected, actual, text)
		}
	}
}

func TestDurationRejectsAmbiguousAndInvalidValues(t *testing.T) {
	for _, text := range []string{
		"", "30", "-5s", "1M", "P1M", "P", "1y", "1,5h", "1h30", "1:30", "soon", "200000d", "100000d 100000d",
	} {
		_, err := Duration(text)
		assert.Error(t, err, text)
	}
}

func TestIntParsesDecimalOnly(t *testing.T) {
	for text, expected := range map[string]int64{"010": 10, "1_000": 1000, "-1": -1} {
		actual, err := Int(text, 32)
		assert.NoError(t, err, text)
		assert.Equal(t, expected, actual, text)
	}
	for _, text := range []string{"1,000", "1.000", "3000000000"} {
		_, err := Int(text, 32)
		assert.Error(t, err, text)
	}
}

func TestEnumAcceptsFullAndShortNames(t *testing.T) {
	for _, text := range []string{"drop-oldest", "Drop_Oldest", "WHEN_FULL_DROP_OLDEST"} {
		actual, err := Enum[leatv1.WhenFull](text)
		assert.NoError(t, err, text)
		assert.Equal(t, leatv1.WhenFull_WHEN_FULL_DROP_OLDEST, actual, text)
	}
	_, err := Enum[leatv1.WhenFull]("never")
	assert.EqualError(t, err, "expected one of refuse, drop-oldest")
}
