//go:build unix

package stored

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var outputFile = flag.String("write", "", "write a data set to this file in testdata")

func TestStoredDataSetsAreReadCompletely(t *testing.T) {
	t.Parallel()
	if *outputFile != "" {
		saveDataSet(t, filepath.Join("testdata", *outputFile))
	}
	paths, err := filepath.Glob("testdata/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths, "testdata contains no data set")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			var d dataSet
			require.NoError(t, json.Unmarshal(text, &d))
			// Near the expiry time, messages would change state during the test.
			verifyDataSet(t, &d, time.Until(d.Until) < 5*time.Minute)
		})
	}
}

func saveDataSet(t *testing.T, path string) {
	t.Helper()
	d := writeDataSet(t, 2*365*24*time.Hour) // the maximum delay
	require.True(t, d.isPortable(),
		"LEAT_TEST_REDIS must be Redis 7.0, whose DUMP format every supported server restores")
	text, err := json.Marshal(d, json.Deterministic(true), jsontext.WithIndent("\t"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(text, '\n'), 0o600))
}

// A stored data set takes this code path once it is two years old.
func TestDataSetIsReadAfterExpiry(t *testing.T) {
	t.Parallel()
	for lifetime := 15 * time.Second; ; lifetime *= 2 {
		// If writing took longer than lifetime, the recorded states are wrong: write again.
		if d := writeDataSet(t, lifetime); time.Now().Before(d.Until) {
			verifyDataSet(t, d, true)
			return
		}
	}
}
