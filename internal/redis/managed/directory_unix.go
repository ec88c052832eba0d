//go:build unix

package managed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const (
	// maxSocketPathBytes fits sockaddr_un on Linux and on macOS.
	maxSocketPathBytes = 100
	// redisLockTimeout is how long the Redis of a killed broker may take to exit.
	redisLockTimeout = 30 * time.Second
)

// directory is a data directory that this process has locked.
type directory struct {
	// path is Redis's working directory: a subdirectory that only the owner can access.
	path string
	// socketLinkDir is a temporary directory with a symbolic link to the socket. It is set only if
	// the socket's own path is longer than maxSocketPathBytes.
	socketLinkDir string
	// redisLock is inherited by Redis, so it stays locked until Redis has also exited.
	redisLock *os.File
	locks     []*os.File
}

// open creates and locks the directory. The caller must call close, also after an error.
func (d *directory) open(ctx context.Context, dataDir string) (err error) {
	d.path, err = filepath.Abs(filepath.Join(dataDir, "redis"))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return err
	}
	if err := os.Chmod(d.path, 0o700); err != nil { //nolint:gosec // A directory needs the execute bit.
		return err
	}

	_, err = d.lockFile(filepath.Join(d.path, "leat.lock"), os.O_CREATE|os.O_RDWR)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("in use by another leat: stop that process, or choose another --data-dir")
	} else if err != nil {
		return err
	}
	d.redisLock, err = d.waitForRedisLock(ctx)
	if err != nil || len(d.getSocketPath()) <= maxSocketPathBytes {
		return err
	}
	return d.createSocketLink()
}

func (d *directory) waitForRedisLock(ctx context.Context) (*os.File, error) {
	tryLock := func() (*os.File, error) {
		file, err := d.lockFile(filepath.Join(d.path, "redis.lock"), os.O_CREATE|os.O_RDWR)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.New("in use by the Redis of a previous leat process, which is still running")
		}
		return file, backoff.Permanent(err)
	}
	return backoff.Retry(ctx, tryLock,
		backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)),
		backoff.WithMaxElapsedTime(redisLockTimeout))
}

func (d *directory) createSocketLink() (err error) {
	// TMPDIR is not used, because it can also be too long.
	d.socketLinkDir, err = os.MkdirTemp("/tmp", "leat-")
	if err != nil {
		return fmt.Errorf("the socket path is longer than %d bytes, and a link to it cannot be created: %w",
			maxSocketPathBytes, err)
	}
	// systemd-tmpfiles does not clean up a locked directory.
	if _, err := d.lockFile(d.socketLinkDir, os.O_RDONLY); err != nil {
		return err
	}
	return os.Symlink(filepath.Join(d.path, socketName), d.getSocketPath())
}

// lockFile locks path until close, or until every process that has the descriptor has exited.
func (d *directory) lockFile(path string, openFlags int) (*os.File, error) {
	file, err := os.OpenFile(path, openFlags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		return nil, err
	}
	d.locks = append(d.locks, file)
	return file, nil
}

func (d *directory) getSocketPath() string {
	if d.socketLinkDir != "" {
		return filepath.Join(d.socketLinkDir, socketName)
	}
	return filepath.Join(d.path, socketName)
}

func (d *directory) close() {
	if d.socketLinkDir != "" {
		_ = os.RemoveAll(d.socketLinkDir)
	}
	for _, file := range d.locks {
		// Closing alone may not unlock: a child that another goroutine has forked shares the lock
		// until it calls exec.
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		_ = file.Close()
	}
}
