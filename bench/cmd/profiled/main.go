// Command profiled is the leat command with profiling enabled. On exit it writes a CPU profile to the
// path in BENCH_CPU_PROFILE, and an allocation profile next to it. It imports only the broker's cli.
package main

import (
	"log"
	"os"
	"runtime/pprof"
	"strings"

	"github.com/leatmq/leat/internal/cli"
)

func main() {
	path := os.Getenv("BENCH_CPU_PROFILE")
	cpuFile := mustCreateFile(path)
	allocsFile := mustCreateFile(strings.TrimSuffix(path, ".pprof") + ".allocs.pprof")
	exitOnError(pprof.StartCPUProfile(cpuFile))
	exitCode := cli.Main()
	pprof.StopCPUProfile()
	exitOnError(pprof.Lookup("allocs").WriteTo(allocsFile, 0))
	exitOnError(cpuFile.Close())
	exitOnError(allocsFile.Close())
	os.Exit(exitCode)
}

func mustCreateFile(path string) *os.File {
	file, err := os.Create(path)
	exitOnError(err)
	return file
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
