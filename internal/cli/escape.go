package cli

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// isControlRune reports whether r is a control or bidirectional formatting character, which a terminal interprets.
func isControlRune(r rune) bool {
	if r < 0x7f {
		return r < ' '
	}
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// escapeText replaces control characters and invalid UTF-8 bytes with Go escape sequences.
func escapeText(text string) string {
	var escaped strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if isControlRune(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(text[:size])
			escaped.WriteString(quoted[1 : len(quoted)-1])
		} else {
			escaped.WriteString(text[:size])
		}
		text = text[size:]
	}
	return escaped.String()
}

// appendEscapedJSON appends encoded JSON to buffer, and escapes the control characters that JSON allows unescaped.
// The decoded value does not change.
func appendEscapedJSON(buffer, encoded []byte) []byte {
	start := 0
	for i := 0; i < len(encoded); i++ {
		if encoded[i] < 0x7f {
			continue
		}
		r, size := utf8.DecodeRune(encoded[i:])
		if isControlRune(r) {
			buffer = fmt.Appendf(append(buffer, encoded[start:i]...), `\u%04x`, r)
			start = i + size
		}
		i += size - 1
	}
	return append(buffer, encoded[start:]...)
}
