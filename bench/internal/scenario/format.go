package scenario

import (
	"strconv"
	"strings"
)

// FormatNumber formats value with three significant digits, as in 0.25, 437 or 1.2M.
func FormatNumber(value float64) string {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // FormatFloat's output always parses
	suffix := ""
	switch {
	case value >= 1e6:
		value /= 1e6
		suffix = "M"
	case value >= 1e3:
		value /= 1e3
		suffix = "k"
	}
	return strconv.FormatFloat(value, 'f', -1, 32) + suffix
}

// FormatValue formats a value of m with its unit.
func (m Metric) FormatValue(value float64) string {
	if m.IsRate() {
		return FormatNumber(value) + "/s"
	}
	switch _, unit, hasUnit := strings.CutLast(string(m), "_"); {
	case !hasUnit:
		return FormatNumber(value)
	case unit == "%":
		return FormatNumber(value) + "%"
	case unit == "us":
		return FormatNumber(value) + " µs"
	case unit == "ms" && value >= 999.5:
		return FormatNumber(value/1000) + " s"
	default:
		return FormatNumber(value) + " " + unit
	}
}
