//go:build !unix

package managed

import (
	"context"
	"errors"
)

// Redis cannot be started on this operating system.
type Redis struct{ URL string }

// Start returns an error, because Redis runs only on Unix.
func Start(context.Context, Options) (*Redis, error) {
	return nil, errors.New("the managed Redis requires Linux or macOS: use an external Redis with --redis")
}

// Stop does nothing.
func (*Redis) Stop() {}

// IsDiskFull returns false.
func (*Redis) IsDiskFull() bool { return false }
