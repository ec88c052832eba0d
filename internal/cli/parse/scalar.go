// Package parse converts the values that users type in flags, environment variables, YAML and JSON: durations,
// timestamps, sizes, integers, booleans and protobuf fields. It imports nothing of leat.
//
// An error states the expected format. The caller adds the name and the value of the field.
package parse

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Bool parses true, yes, on or 1, or false, no, off or 0, in any case.
func Bool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "on", "1":
		return true, nil
	case "false", "f", "no", "off", "0":
		return false, nil
	default:
		return false, errors.New("expected true or false")
	}
}

// Int parses a decimal integer of bitSize bits. Underscores may separate digits; a leading 0 does not mean octal.
func Int(text string, bitSize int) (int64, error) {
	value, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 10, bitSize)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("expected an integer of at most %d bits", bitSize)
	}
	if err != nil {
		return 0, errors.New("expected an integer such as 1000")
	}
	return value, nil
}

// Size parses a byte count with an optional SI or IEC unit.
func Size(text string) (int64, error) {
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	// ParseBytes ignores commas, so it would read 1,5GiB as 15GiB.
	if err != nil || size > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New("expected a size such as 512MiB or 1.5GB")
	}
	return int64(size), nil
}
