//go:build unix

package managed

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

const (
	spaceProbeName = "space.probe"
	minFreeBytes   = 256 << 10
)

var errDiskFull = errors.New("the disk is full")

// checkFreeSpace verifies that minFreeBytes can be written in dir. Redis starts on a full disk and
// fails only at its first write, so without this check it would restart in a loop and appear healthy
// in between. Unlike statfs(2), a real write also accounts for quotas and reserved blocks.
func checkFreeSpace(dir string) error {
	path := filepath.Join(dir, spaceProbeName)
	data := make([]byte, minFreeBytes)
	_, _ = rand.Read(data) // A compressing file system would not allocate blocks for zeros.
	err := os.WriteFile(path, data, 0o600)
	_ = os.Truncate(path, 0)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w (at least %d KiB must be free): %w", errDiskFull, minFreeBytes>>10, err)
	}
	return err
}

// writeFileDurably creates path with the given content, and fsyncs the file and its directory. It
// leaves no file behind after an error.
func writeFileDurably(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
		return err
	}
	return syncDirectory(filepath.Dir(path))
}

func syncDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
