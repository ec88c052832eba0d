// Package secretfile reads files that contain secrets, keys and certificates. It imports no other leat package.
package secretfile

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 1 << 20

// ReadAll returns the content of path as UTF-8, without a byte order mark. Its errors never quote the content.
func ReadAll(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoded := transform.NewReader(file, encoding.BOMOverride(transform.Nop))
	content, err := io.ReadAll(io.LimitReader(decoded, maxBytes+1))
	if len(content) > maxBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB, the limit for a secret file", path)
	}
	return content, err
}

// Read returns the single line of path, without surrounding white space.
func Read(path string) (string, error) {
	content, err := ReadAll(path)
	switch text := strings.TrimSpace(string(content)); {
	case err != nil:
		return "", err
	case text == "":
		return "", fmt.Errorf("%s is empty", path)
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("%s must contain exactly one line, without control characters", path)
	default:
		return text, nil
	}
}
