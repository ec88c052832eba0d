package environment

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/prometheus/procfs"
)

// Binaries locates the programs that a run starts.
type Binaries struct {
	RepositoryRoot   string
	LeatPath         string
	NATSPath         string // empty if not built
	ProfiledLeatPath string // cmd/profiled; empty if not built
	// CPUProfilePath, if set, selects ProfiledLeatPath as the broker and receives its CPU profile.
	CPUProfilePath string
}

// BuildBinaries builds leat from repositoryRoot into bench/bin. Unless leatOnly is true, it also builds
// nats-server and cmd/profiled.
func BuildBinaries(ctx context.Context, repositoryRoot string, leatOnly bool) (Binaries, error) {
	benchModule := filepath.Join(repositoryRoot, "bench")
	outputDirectory := filepath.Join(benchModule, "bin")
	binaries := Binaries{RepositoryRoot: repositoryRoot, LeatPath: filepath.Join(outputDirectory, "leat")}
	if err := buildBinary(ctx, repositoryRoot, "./cmd/leat", binaries.LeatPath); err != nil || leatOnly {
		return binaries, err
	}
	binaries.NATSPath = filepath.Join(outputDirectory, "nats-server")
	if err := buildBinary(ctx, benchModule, "github.com/nats-io/nats-server/v2", binaries.NATSPath); err != nil {
		return binaries, err
	}
	binaries.ProfiledLeatPath = filepath.Join(outputDirectory, "profiled")
	return binaries, buildBinary(ctx, benchModule, "./cmd/profiled", binaries.ProfiledLeatPath)
}

// buildBinary builds without cgo, as the releases of both leat and nats-server are built.
func buildBinary(ctx context.Context, moduleDirectory, packagePath, outputPath string) error {
	cmd := exec.CommandContext(ctx,
		"go", "build", "-C", moduleDirectory, "-buildvcs=false", "-trimpath", "-o", outputPath, packagePath)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("build %s: %w", packagePath, err)
	}
	return nil
}

// DescribeMachine returns the hardware and the server versions as one line.
func (b Binaries) DescribeMachine(ctx context.Context) (string, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	cpus, err := fs.CPUInfo()
	if err != nil {
		return "", err
	}
	memory, err := fs.Meminfo()
	if err != nil {
		return "", err
	}
	description := fmt.Sprintf("%d cores (%s), %.0f GiB, %s, %s",
		runtime.NumCPU(), cpus[0].ModelName, float64(*memory.MemTotal)/(1<<20), runtime.GOOS, runtime.Version())
	for _, server := range []string{getRedisBinary(), b.NATSPath} {
		if server == "" {
			continue
		}
		output, err := exec.CommandContext(ctx, server, "--version").Output()
		if err != nil {
			return "", fmt.Errorf("%s --version: %w", server, err)
		}
		version, _, _ := strings.Cut(strings.TrimSpace(string(output)), " sha=")
		description += ", " + strings.NewReplacer(" server v=", " ", ": v", " ").Replace(version)
	}
	return description, nil
}
