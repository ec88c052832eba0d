// Package ident encodes and parses the identifiers that callers see: names, message ids, ack tokens and cursors. It
// does no I/O and imports only apierror.
package ident

import (
	"strings"
	"unicode"

	"github.com/leatmq/leat/internal/base/apierror"
)

// MaxNameBytes is the maximum length of a topic, group or channel name.
const MaxNameBytes = 200

// CheckName validates a topic, group or channel name. field is the request field that the error names.
func CheckName(field, name string) error {
	if name == "" {
		return apierror.InvalidName.Errorf("%s must not be empty", field)
	}
	if len(name) > MaxNameBytes {
		return apierror.InvalidName.Errorf("%s must be at most %d bytes, got %d", field, MaxNameBytes, len(name))
	}
	for _, r := range name {
		// Scripts such as Devanagari and Thai write vowels as combining marks.
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) && !strings.ContainsRune("._-:/", r) {
			return apierror.InvalidName.Errorf(
				"%s %q contains the invalid character %q: use letters, digits and . _ - : /", field, name, r)
		}
	}
	return nil
}
