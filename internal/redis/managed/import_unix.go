//go:build unix

package managed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

const (
	// stagingDirName holds an imported AOF until Redis has loaded it successfully.
	stagingDirName = "import.tmp"
	firstBaseName  = "appendonly.aof.1.base"
	// maxEmptyRDBBytes is above the size of an RDB file without keys, which is about 90 bytes.
	maxEmptyRDBBytes = 128
)

// dataFilePattern also matches names such as dump.rdb.gz, so that they are rejected and not ignored.
var dataFilePattern = regexp.MustCompile(`(?i)\.(rdb|aof)(\.|$)`)

// importDataFile initializes a new data directory from the RDB file, single-file AOF or AOF directory
// that a user has put into it. Redis itself would ignore most of these, and start empty.
//
// The source is copied to become the AOF, and is not modified. An import that fails or is interrupted
// leaves the directory uninitialized.
func importDataFile(ctx context.Context, options Options, dir *directory) error {
	aofPath, stagingPath := filepath.Join(dir.path, aofDirName), filepath.Join(dir.path, stagingDirName)
	if err := os.RemoveAll(stagingPath); err != nil {
		return err
	}
	initialized, err := hasAOF(aofPath)
	if err != nil {
		return err
	}
	sources, err := listDataFiles(dir.path)
	switch {
	case err != nil || len(sources) == 0:
		return err
	case initialized:
		// This is not an error: BGSAVE and a completed import both leave such a file.
		options.Logger.Warn("data files are not loaded, because the data directory already has data; "+
			"to load one, put it into a new --data-dir", "files", sources)
		return nil
	case len(sources) > 1:
		return fmt.Errorf("expected at most one data file to import, found %d (%s): remove all but one",
			len(sources), strings.Join(sources, ", "))
	}

	defer os.RemoveAll(stagingPath)
	if err := stageAOF(sources[0], stagingPath); err != nil {
		return fmt.Errorf("import %s: %w", sources[0], err)
	}
	keyCount, err := verifyStagedAOF(ctx, options, dir)
	if err != nil {
		return fmt.Errorf("import %s: %w", sources[0], err)
	}
	// hasAOF has verified that aofPath holds no data.
	if err := errors.Join(os.RemoveAll(aofPath), os.Rename(stagingPath, aofPath), syncDirectory(dir.path)); err != nil {
		return err
	}
	options.Logger.Info("imported a data file, which can now be removed", "file", sources[0], "keys", keyCount)
	return nil
}

// hasAOF reports whether aofPath has a manifest. It returns an error if there is data without a
// manifest, which Redis would ignore and overwrite.
func hasAOF(aofPath string) (bool, error) {
	if _, err := os.Stat(filepath.Join(aofPath, manifestName)); !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	entries, err := os.ReadDir(aofPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return false, err
		}
		// An interrupted first start can leave temporary files and a base file without keys.
		isEmptyBase := entry.Name() == firstBaseName+".rdb" && info.Size() <= maxEmptyRDBBytes
		if info.Size() > 0 && !isEmptyBase && isDataFileName(entry.Name()) {
			return false, fmt.Errorf("%s has %s but no %s: restore the manifest, or move the directory away",
				aofPath, entry.Name(), manifestName)
		}
	}
	return false, nil
}

// isDataFileName excludes Redis's temporary files.
func isDataFileName(name string) bool {
	return dataFilePattern.MatchString(name) && !strings.HasPrefix(name, "temp-")
}

// listDataFiles returns the importable paths in redisDir and in its parent, the data directory.
func listDataFiles(redisDir string) (paths []string, _ error) {
	dataDir := filepath.Dir(redisDir)
	for _, dir := range []string{dataDir, redisDir} {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if isDataFileName(entry.Name()) || dir == dataDir && entry.Name() == aofDirName {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return paths, nil
}

// stageAOF creates a multi-part AOF in stagingPath with the data of sourcePath.
func stageAOF(sourcePath, stagingPath string) error {
	if err := os.Mkdir(stagingPath, 0o700); err != nil {
		return err
	}
	if filepath.Base(sourcePath) == aofDirName {
		return copyAOFDirectory(sourcePath, stagingPath)
	}
	extension, err := detectFormat(sourcePath)
	if err != nil {
		return err
	}
	baseName := firstBaseName + extension
	if err := copyFile(sourcePath, filepath.Join(stagingPath, baseName)); err != nil {
		return err
	}
	manifest := "file " + baseName + " seq 1 type b\n"
	return writeFileDurably(filepath.Join(stagingPath, manifestName), strings.NewReader(manifest))
}

// detectFormat returns ".rdb" or ".aof", according to the first bytes of the file.
func detectFormat(path string) (extension string, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(len("REDIS0010"))))
	switch header := string(data); {
	case err != nil:
		return "", err
	case strings.HasPrefix(header, "REDIS"), strings.HasPrefix(header, "VALKEY"):
		return ".rdb", nil
	case strings.HasPrefix(header, "*"), strings.HasPrefix(header, "#"):
		return ".aof", nil
	default:
		return "", fmt.Errorf("expected the header of an uncompressed RDB or AOF file, got %q", header)
	}
}

func copyAOFDirectory(sourcePath, destinationPath string) error {
	if _, err := os.Stat(filepath.Join(sourcePath, manifestName)); err != nil {
		return err
	}
	entries, err := os.ReadDir(sourcePath)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !isDataFileName(entry.Name()) {
			continue
		}
		err := copyFile(filepath.Join(sourcePath, entry.Name()), filepath.Join(destinationPath, entry.Name()))
		if err != nil {
			return err
		}
	}
	return nil
}

func copyFile(sourcePath, destinationPath string) error {
	source, err := os.Open(sourcePath)
	if err != nil {
		return err
	}
	defer source.Close()
	return writeFileDurably(destinationPath, source)
}

// verifyStagedAOF loads the staged AOF in a temporary Redis, and returns the key count of database 0.
func verifyStagedAOF(ctx context.Context, options Options, dir *directory) (int64, error) {
	server, err := startProcess(ctx, options, dir, stagingDirName)
	if err != nil {
		return 0, fmt.Errorf("the file is corrupt, or was written by a newer or different server, "+
			"or the server cannot start: %w", err)
	}
	defer server.stop()
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: dir.getSocketPath()})
	defer client.Close()
	keyCount, err := client.DBSize(ctx).Result()
	if err != nil || keyCount > 0 {
		return keyCount, err
	}
	keyspace, err := client.Info(ctx, "keyspace").Result()
	if _, databases, found := strings.Cut(keyspace, "\ndb"); found {
		database, _, _ := strings.Cut(databases, ":")
		return 0, fmt.Errorf("the keys are in database %s, but the managed Redis uses database 0: "+
			"run SWAPDB 0 %[1]s on a copy, and save it again", database)
	}
	return 0, err
}
