package secretfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestReadIgnoresEncodingAndSurroundingWhiteSpace(t *testing.T) {
	const utf16 = "\xff\xfes\x003\x00c\x00r\x00e\x00t\x00\r\x00\n\x00"
	for _, content := range []string{"s3cret", "\ts3cret \r\n\r\n", "\ufeffs3cret\n", utf16} {
		actual, err := Read(writeFile(t, content))
		require.NoError(t, err, "%q", content)
		require.Equal(t, "s3cret", actual, "%q", content)
	}
}

func TestReadRejectsInvalidFileWithoutQuotingIt(t *testing.T) {
	for expected, content := range map[string]string{
		"is empty":          "\n",
		"exactly one line":  "s3cret\nmore",
		"larger than 1 MiB": strings.Repeat("s3cret", 2e5),
	} {
		_, err := Read(writeFile(t, content))
		require.ErrorContains(t, err, expected)
		require.NotContains(t, err.Error(), "s3cret")
	}
}
