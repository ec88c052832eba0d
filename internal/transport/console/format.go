package console

import (
	"encoding/hex"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Limits on how much of a value is displayed.
const (
	maxShortTextBytes  = 240      // text in a list
	maxLongTextBytes   = 64 << 10 // text on a detail page
	maxHexPreviewBytes = 32       // binary payload in a list
	maxHexDumpBytes    = 4 << 10  // binary payload on a detail page
)

var templateFuncs = template.FuncMap{
	"formatCount":     humanize.Comma,
	"formatSize":      formatSize,
	"formatDuration":  formatDuration,
	"formatTime":      formatTime,
	"formatEnum":      formatEnum,
	"formatShortText": func(text string) string { return sanitizeText(text, maxShortTextBytes) },
	"formatLongText":  func(text string) string { return sanitizeText(text, maxLongTextBytes) },
	"formatPreview":   formatPreview,
	"formatHexDump":   func(data []byte) string { return hex.Dump(data[:min(len(data), maxHexDumpBytes)]) },
	"getPayloadSize":  func(d *leatv1.Delivery) int64 { return int64(len(d.GetData()) + len(d.GetText())) },
	"getGroupHealth":  getGroupHealth,
}

func formatSize(byteCount int64) string { return humanize.IBytes(uint64(max(byteCount, 0))) }

// formatPreview returns the start of a delivery's payload, in hexadecimal if it is binary.
func formatPreview(delivery *leatv1.Delivery) string {
	data := delivery.GetData()
	if len(data) == 0 {
		return sanitizeText(delivery.GetText(), maxShortTextBytes)
	}
	preview := hex.EncodeToString(data[:min(len(data), maxHexPreviewBytes)])
	if len(data) > maxHexPreviewBytes {
		preview += "…"
	}
	return "binary, " + formatSize(int64(len(data))) + ": " + preview
}

// sanitizeText truncates text to maxBytes, and escapes control characters and bidirectional controls,
// which are invisible or reorder adjacent text.
func sanitizeText(text string, maxBytes int) string {
	var result strings.Builder
	for offset, r := range text {
		switch {
		case offset+utf8.RuneLen(r) > maxBytes:
			return result.String() + "…"
		case r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control):
			result.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			result.WriteRune(r)
		}
	}
	return result.String()
}

// formatDuration rounds duration according to its magnitude, and omits trailing zero units.
func formatDuration(duration *durationpb.Duration) string {
	precision := time.Millisecond
	switch d := duration.AsDuration(); {
	case d >= time.Hour:
		precision = time.Minute
	case d >= 10*time.Second:
		precision = time.Second
	case d >= time.Second:
		precision = 100 * time.Millisecond
	}
	text := duration.AsDuration().Round(precision).String()
	for _, zeroSuffix := range [...]string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zeroSuffix) {
			text = text[:len(text)-2]
		}
	}
	return text
}

func formatTime(timestamp *timestamppb.Timestamp) string {
	if timestamp == nil {
		return ""
	}
	return timestamp.AsTime().Format(time.DateTime + " UTC")
}

// formatEnum converts a value such as MESSAGE_STATE_IN_FLIGHT to "in flight".
func formatEnum(value protoreflect.Enum) string {
	values := value.Descriptor().Values()
	descriptor := values.ByNumber(value.Number())
	if descriptor == nil {
		return "unknown"
	}
	prefix := strings.TrimSuffix(string(values.ByNumber(0).Name()), "UNSPECIFIED")
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(string(descriptor.Name()), prefix), "_", " "))
}
