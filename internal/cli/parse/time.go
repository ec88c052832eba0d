package parse

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strings"
	"time"
)

var (
	errInvalidDuration = errors.New("expected a duration with a unit, such as 500ms, 30s, 1h30m or 7d")
	errInvalidTime     = errors.New("expected a time such as 2027-01-31T09:00:00Z or 2027-01-31 10:00+01:00")
	// ErrNoTimeZone is the error for a valid date or time without a UTC offset, which is ambiguous.
	ErrNoTimeZone = errors.New("expected a time of day and a time zone (Z or an offset), as in 2027-01-31T09:00:00Z")
)

var (
	// durationTerm matches the first number and unit of a duration.
	durationTerm = regexp.MustCompile(`^(\d*\.?\d+)\s*(\pL+)\s*`)
	isoDuration  = regexp.MustCompile(`^P(\d[\d.WD]*)?(?:T(\d[\d.HMS]*))?$`)

	// durationUnits has no month or year, because their lengths vary.
	durationUnits = indexUnitNames(map[time.Duration]string{
		time.Nanosecond:    "ns",
		time.Microsecond:   "us µs μs",
		time.Millisecond:   "ms msec millisecond milliseconds",
		time.Second:        "s sec secs second seconds",
		time.Minute:        "m min mins minute minutes",
		time.Hour:          "h hr hrs hour hours",
		24 * time.Hour:     "d day days",
		7 * 24 * time.Hour: "w week weeks",
	})
)

func indexUnitNames(namesByUnit map[time.Duration]string) map[string]time.Duration {
	units := map[string]time.Duration{}
	for unit, names := range namesByUnit {
		for name := range strings.FieldsSeq(names) {
			units[name] = unit
		}
	}
	return units
}

// Duration parses a non-negative duration in Go syntax (1h30m), with days, weeks or unit names (7d, 5 minutes),
// or in ISO 8601 (PT90S). A day is 24 hours.
func Duration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if duration, err := time.ParseDuration(text); err == nil && duration >= 0 {
		return duration, nil
	}
	if parts := isoDuration.FindStringSubmatch(text); parts != nil {
		text = strings.ToLower(parts[1] + parts[2])
	}
	var total time.Duration
	for {
		term := durationTerm.FindStringSubmatch(text)
		if term == nil || term[2] == "M" { // M is a minute in some notations and a month in others.
			return 0, errInvalidDuration
		}
		unit, ok := durationUnits[strings.ToLower(term[2])]
		if !ok {
			return 0, errInvalidDuration
		}
		value, ok := multiplyUnit(term[1], unit)
		if !ok || value > math.MaxInt64-total {
			return 0, errors.New("expected a duration of at most 292 years")
		}
		total += value
		text = text[len(term[0]):]
		if text == "" {
			return total, nil
		}
	}
}

// multiplyUnit returns the decimal number times unit, without floating-point rounding. It returns false on overflow.
func multiplyUnit(number string, unit time.Duration) (time.Duration, bool) {
	if unit < time.Second {
		value, err := time.ParseDuration(number + strings.TrimPrefix(unit.String(), "1"))
		return value, err == nil
	}
	value, err := time.ParseDuration(number + "s")
	secondsPerUnit := int64(unit / time.Second)
	return time.Duration(int64(value) * secondsPerUnit), err == nil && int64(value) <= math.MaxInt64/secondsPerUnit
}

// isoTime matches the upper-case text of a date, an optional time of day and an optional zone. It ignores a zone
// name after a numeric offset, as in "+0100 CET" or "+01:00[EUROPE/PARIS]".
var isoTime = regexp.MustCompile(`^(\d{4})[-/]?(\d\d)[-/]?(\d\d)` +
	`(?:[T\s]\s*(\d\d?):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?\s*` +
	`(?:(Z|UTC|GMT)|(?:UTC|GMT)?([+-]\d\d)(?::?(\d\d))?(?: [A-Z]+|\[.+\])?)?)?$`)

// otherTimeLayouts are the formats of date -R, of HTTP and of date -u. Other zone abbreviations are ambiguous.
var otherTimeLayouts = []string{time.RFC1123Z, "Mon, 02 Jan 2006 15:04:05 GMT", "Mon Jan _2 15:04:05 UTC 2006"}

// Time parses RFC 3339 and its common variants: a space for the T, no seconds, an offset without a colon or without
// minutes, UTC for the Z, and the ISO 8601 basic format. It returns ErrNoTimeZone if text has no zone.
func Time(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if parsed, err := time.Parse(time.RFC3339, text); err == nil {
		return parsed, nil
	}
	if parts := isoTime.FindStringSubmatch(strings.ToUpper(text)); parts != nil {
		return parseISOTime(parts)
	}
	for _, layout := range otherTimeLayouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, errInvalidTime
}

// parseISOTime converts the submatches of isoTime to RFC 3339, and parses that.
func parseISOTime(parts []string) (time.Time, error) {
	utcName, offsetHours, offsetMinutes := parts[7], parts[8], parts[9]
	if utcName == "" && offsetHours == "" {
		return time.Time{}, ErrNoTimeZone
	}
	zone := "Z"
	if offsetHours != "" {
		zone = offsetHours + ":" + cmp.Or(offsetMinutes, "00")
	}
	date := strings.Join(parts[1:4], "-")
	timeOfDay := parts[4] + ":" + parts[5] + ":" + cmp.Or(parts[6], "00")
	parsed, err := time.Parse(time.RFC3339, date+"T"+timeOfDay+zone)
	if err != nil {
		return time.Time{}, errInvalidTime
	}
	return parsed, nil
}
