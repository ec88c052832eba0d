//go:build unix

package managed

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// createRDB returns the content of an RDB file that has the test key in the given database.
func createRDB(t *testing.T, database int) string {
	t.Helper()
	options := newOptions(t)
	server, client := startRedis(t, options)
	defer server.Stop()
	setTestKey(t, client)
	require.NoError(t, client.Do(t.Context(), "SWAPDB", 0, database).Err())
	require.NoError(t, client.Save(t.Context()).Err())
	return readFile(t, filepath.Join(options.Dir, "redis", "dump.rdb"))
}

// requireImported verifies that the data of sourcePath is loaded, and is in the AOF with later writes.
func requireImported(t *testing.T, options Options, sourcePath string) {
	t.Helper()
	_, client := startRedis(t, options)
	requireTestKey(t, client)
	require.NoError(t, client.Set(t.Context(), "later", "written", 0).Err())

	require.NoError(t, os.Rename(sourcePath, filepath.Join(t.TempDir(), "source")))
	waitForRestart(t, client, killRedis(t, client))
	requireTestKey(t, client)
	require.Equal(t, "written", client.Get(t.Context(), "later").Val())
	requireOwnerOnlyPermissions(t, options)
}

func TestStartImportsDataFileIntoNewDirectory(t *testing.T) {
	t.Parallel()
	rdb := createRDB(t, 0)
	for path, content := range map[string]string{
		"dump.rdb":             rdb,
		"redis/dump.rdb":       rdb,
		"backup-2027.RDB":      rdb,
		"appendonly.aof":       setCommand,
		"redis/appendonly.aof": setCommand,
		"with-preamble.aof":    rdb + overwriteCommand + setCommand,
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			options := newOptions(t)
			writeFile(t, filepath.Join(options.Dir, path), content)
			requireImported(t, options, filepath.Join(options.Dir, path))
		})
	}
}

func TestStartImportsAOFDirectory(t *testing.T) {
	t.Parallel()
	_, incrementalPath := createAOF(t)
	options := newOptions(t)
	sourcePath := filepath.Join(options.Dir, aofDirName)
	require.NoError(t, os.Rename(filepath.Dir(incrementalPath), sourcePath))
	requireImported(t, options, sourcePath)
}

func TestStartImportsAfterInterruptedStart(t *testing.T) {
	t.Parallel()
	options, incrementalPath := createAOF(t)
	aofPath := filepath.Dir(incrementalPath)
	require.NoError(t, os.Truncate(incrementalPath, 0))
	require.NoError(t, os.Rename(filepath.Join(aofPath, manifestName), filepath.Join(aofPath, "temp-"+manifestName)))
	writeFile(t, filepath.Join(options.Dir, "redis", stagingDirName, firstBaseName+".rdb"), "REDIS")
	sourcePath := filepath.Join(options.Dir, "dump.rdb")
	writeFile(t, sourcePath, createRDB(t, 0))
	requireImported(t, options, sourcePath)
}

func TestStartRejectsDataThatItCannotImport(t *testing.T) {
	t.Parallel()
	rdb := createRDB(t, 0)
	type files map[string]string
	for name, tt := range map[string]struct {
		files         files
		expectedError string
	}{
		"truncated RDB":      {files{"dump.rdb": rdb[:len(rdb)-12]}, "dump.rdb: the file is corrupt"},
		"newer RDB version":  {files{"dump.rdb": rdb[:6] + "999" + rdb[9:]}, "newer or different server"},
		"empty file":         {files{"dump.rdb": ""}, `RDB or AOF file, got ""`},
		"compressed file":    {files{"dump.rdb.gz": "\x1f\x8b"}, "uncompressed RDB or AOF file"},
		"other database":     {files{"dump.rdb": createRDB(t, 3)}, "the keys are in database 3"},
		"two files":          {files{"dump.rdb": rdb, "redis/appendonly.aof": setCommand}, "found 2"},
		"no source manifest": {files{"appendonlydir/appendonly.aof.1.incr.aof": setCommand}, manifestName},
		"no own manifest":    {files{"redis/appendonlydir/appendonly.aof.1.incr.aof": setCommand}, manifestName},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := newOptions(t)
			for path, content := range tt.files {
				writeFile(t, filepath.Join(options.Dir, path), content)
			}
			// A second attempt must not start empty either.
			for range 2 {
				require.ErrorContains(t, requireStartError(t, options), tt.expectedError)
			}
			for path, content := range tt.files {
				require.Equal(t, content, readFile(t, filepath.Join(options.Dir, path)))
			}
			require.NoDirExists(t, filepath.Join(options.Dir, "redis", stagingDirName))
		})
	}
}

func TestStartPrefersExistingDataToDataFileAndWarns(t *testing.T) {
	t.Parallel()
	options, _ := createAOF(t)
	sourcePath := filepath.Join(options.Dir, "redis", "appendonly.aof")
	writeFile(t, sourcePath, overwriteCommand)
	readLog := logToFile(t, &options)

	_, client := startRedis(t, options)
	requireTestKey(t, client)
	require.Contains(t, readLog(), sourcePath)
}
