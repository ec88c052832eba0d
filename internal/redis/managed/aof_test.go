//go:build unix

package managed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	multiCommand     = "*1\r\n$5\r\nMULTI\r\n"
	execCommand      = "*1\r\n$4\r\nEXEC\r\n"
	setCommand       = "*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$6\r\nstored\r\n"
	overwriteCommand = "*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$4\r\nlost\r\n"
)

var zeroBlocks = strings.Repeat("\x00", 100_000)

// createAOF stores the test key in a new data directory, and returns the path of its incremental file.
func createAOF(t *testing.T) (options Options, incrementalPath string) {
	t.Helper()
	options = newOptions(t)
	server, client := startRedis(t, options)
	setTestKey(t, client)
	server.Stop()
	paths, _ := filepath.Glob(filepath.Join(options.Dir, "redis", aofDirName, "*.incr.aof"))
	require.Len(t, paths, 1)
	return options, paths[0]
}

func readTailBackups(t *testing.T, options Options) (contents []string) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(options.Dir, "redis", "aof-tail-*"))
	for _, path := range paths {
		contents = append(contents, readFile(t, path))
	}
	return contents
}

func TestStartMovesTornAOFTailToBackup(t *testing.T) {
	t.Parallel()
	for name, tail := range map[string]string{
		"zeros":                     zeroBlocks,
		"one zero":                  "\x00",
		"zeros inside a value":      strings.TrimSuffix(overwriteCommand, "st\r\n") + "\x00\x00\x00\x00",
		"zeros in a transaction":    multiCommand + overwriteCommand + zeroBlocks,
		"incomplete value":          strings.TrimSuffix(overwriteCommand, "st\r\n"),
		"incomplete command header": "*",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options, path := createAOF(t)
			// The last complete value itself ends with zeros.
			content := readFile(t, path) + "*3\r\n$3\r\nSET\r\n$4\r\nlast\r\n$3\r\nx\x00\x00\r\n"
			writeFile(t, path, content+tail)

			server, client := startRedis(t, options)
			requireTestKey(t, client)
			require.Equal(t, "x\x00\x00", client.Get(t.Context(), "last").Val())
			require.Equal(t, content, readFile(t, path))
			require.Equal(t, []string{tail}, readTailBackups(t, options))

			require.NoError(t, client.Set(t.Context(), "later", "written", 0).Err())
			server.Stop()
			_, client = startRedis(t, options)
			require.Equal(t, "written", client.Get(t.Context(), "later").Val())
		})
	}
}

func TestStartDropsTransactionWithoutExec(t *testing.T) {
	t.Parallel()
	options, path := createAOF(t)
	writeFile(t, path, readFile(t, path)+multiCommand+overwriteCommand)
	_, client := startRedis(t, options)
	requireTestKey(t, client)
}

func TestStartRepairsPreviousIncrementalFileIfLastIsEmpty(t *testing.T) {
	t.Parallel()
	options, path := createAOF(t)
	writeFile(t, path, readFile(t, path)+zeroBlocks)
	aofPath := filepath.Dir(path)
	writeFile(t, filepath.Join(aofPath, "appendonly.aof.2.incr.aof"), "\x00\x00")
	manifestPath := filepath.Join(aofPath, manifestName)
	writeFile(t, manifestPath, readFile(t, manifestPath)+"file appendonly.aof.2.incr.aof seq 2 type i\n")

	_, client := startRedis(t, options)
	requireTestKey(t, client)
	require.ElementsMatch(t, []string{"\x00\x00", zeroBlocks}, readTailBackups(t, options))
}

func TestStartRejectsCorruptAOFWithoutModifyingIt(t *testing.T) {
	t.Parallel()
	for name, tail := range map[string]string{
		"text":                           "corrupt\r\nmore corrupt\r\n",
		"command after zeros":            zeroBlocks + overwriteCommand,
		"command between zeros":          zeroBlocks + overwriteCommand + zeroBlocks,
		"incomplete command after zeros": "\x00\x00*3",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options, path := createAOF(t)
			content := readFile(t, path) + tail
			writeFile(t, path, content)
			require.ErrorContains(t, requireStartError(t, options), "check-aof")
			require.Equal(t, content, readFile(t, path))
		})
	}
}

func TestSupervisorRepairsAOFBeforeRestart(t *testing.T) {
	t.Parallel()
	options, path := createAOF(t)
	_, client := startRedis(t, options)
	require.NoError(t, os.Truncate(path, int64(len(readFile(t, path))+4096)))
	waitForRestart(t, client, killRedis(t, client))
	requireTestKey(t, client)
}

func TestFindLastCompleteWriteAtEveryTruncationPoint(t *testing.T) {
	t.Parallel()
	writes := []string{
		setCommand,
		"#TS:1800000000\r\n",
		multiCommand + "*3\r\n$3\r\nSET\r\n$4\r\nEXEC\r\n$14\r\n" + execCommand + "\r\n" + execCommand,
		"*3\r\n$3\r\nSET\r\n$5\r\nMULTI\r\n$0\r\n\r\n",
	}
	var complete string
	for _, write := range writes {
		for length := range len(write) {
			actual, err := findLastCompleteWrite(strings.NewReader(complete + write[:length]))
			require.NoError(t, err, "%q", write[:length])
			require.EqualValues(t, len(complete), actual, "%q", write[:length])
		}
		complete += write
	}
	actual, err := findLastCompleteWrite(strings.NewReader(complete))
	require.NoError(t, err)
	require.EqualValues(t, len(complete), actual)
}

func FuzzFindLastCompleteWrite(f *testing.F) {
	for _, seed := range []string{setCommand, multiCommand + setCommand + execCommand, "*1\r\n$-1\r\n", "#\n*0\r\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		offset, _ := findLastCompleteWrite(strings.NewReader(content))
		require.LessOrEqual(t, offset, int64(len(content)))
		// A repaired file needs no further repair.
		actual, err := findLastCompleteWrite(strings.NewReader(content[:offset]))
		require.NoError(t, err)
		require.Equal(t, offset, actual)
	})
}
