package brokertest

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// BuildBinary returns the path of the leat program, built from this checkout.
func BuildBinary(tb testing.TB) string {
	tb.Helper()
	path, err := buildBinary()
	require.NoError(tb, err)
	return path
}

// buildBinary writes the program to the checkout's .cache directory. Test packages share that file,
// and go build does not relink it while it is up to date.
var buildBinary = sync.OnceValues(func() (string, error) {
	ctx := context.Background()
	moduleDir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/leatmq/leat").Output()
	if err != nil {
		return "", fmt.Errorf("find the module directory: %w", err)
	}
	root := strings.TrimSpace(string(moduleDir))
	// go test caches a result until a file or directory that the test accessed changes. Walking these
	// directories registers the sources that the program imports and the test may not.
	for _, dir := range []string{"cmd", "client", "internal"} {
		err := filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return "", err
		}
	}
	path := filepath.Join(root, ".cache", "test", "leat")
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", path, "./cmd/leat")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build leat: %w\n%s", err, output)
	}
	return path, nil
})
