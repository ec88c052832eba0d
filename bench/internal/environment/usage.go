package environment

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// CPUUsage is the user and system CPU time of the processes of a run.
type CPUUsage struct {
	Client, Broker time.Duration
	Redis          []time.Duration // by primary
}

// SumRedis returns the CPU time of all primaries.
func (u CPUUsage) SumRedis() (sum time.Duration) {
	for _, cpuTime := range u.Redis {
		sum += cpuTime
	}
	return sum
}

// ReadCPUUsage returns the cumulative CPU time of this process, which is the client, and of the servers.
func (e *Environment) ReadCPUUsage() (usage CPUUsage, err error) {
	readCPUTime := func(pid int) time.Duration {
		var cpuTime unix.Timespec
		clockID := int32(^pid<<3 | 2) // the result of clock_getcpuclockid(3)
		if clockErr := unix.ClockGettime(clockID, &cpuTime); clockErr != nil {
			err = errors.Join(err, fmt.Errorf("read the CPU time of process %d: %w", pid, clockErr))
		}
		return time.Duration(cpuTime.Nano())
	}
	usage.Client = readCPUTime(os.Getpid())
	if e.Broker != nil {
		usage.Broker = readCPUTime(e.Broker.pid)
	}
	for _, pid := range e.redisPIDs {
		usage.Redis = append(usage.Redis, readCPUTime(pid))
	}
	return usage, err
}

// ReadCPUUsageSince returns the CPU time used since ReadCPUUsage returned start.
func (e *Environment) ReadCPUUsageSince(start CPUUsage) (CPUUsage, error) {
	usage, err := e.ReadCPUUsage()
	usage.Client -= start.Client
	usage.Broker -= start.Broker
	for i := range usage.Redis {
		usage.Redis[i] -= start.Redis[i]
	}
	return usage, err
}

// MemoryUsage is the resident set size of a process, in bytes.
type MemoryUsage struct {
	Resident, PeakResident float64
	Anonymous              float64 // Resident without file-backed pages, which processes share
}

// ReadMemoryUsage returns the broker's resident set size.
func (p *Process) ReadMemoryUsage() (MemoryUsage, error) {
	proc, err := procfs.NewProc(p.pid)
	if err != nil {
		return MemoryUsage{}, err
	}
	status, err := proc.NewStatus()
	return MemoryUsage{
		Resident: float64(status.VmRSS), PeakResident: float64(status.VmHWM), Anonymous: float64(status.RssAnon),
	}, err
}

// findDescendants returns the ids of the direct and indirect child processes of pid.
func findDescendants(pid int) ([]int, error) {
	procs, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	pids := []int{pid}
	for i := 0; i < len(pids); i++ {
		for _, proc := range procs {
			if stat, err := proc.Stat(); err == nil && stat.PPID == pids[i] {
				pids = append(pids, proc.PID)
			}
		}
	}
	return pids[1:], nil
}

// MeasureFsyncTime returns the median time to append 4 KiB to a file in DataDirectory and sync it.
func (e *Environment) MeasureFsyncTime() (time.Duration, error) {
	file, err := os.Create(filepath.Join(e.DataDirectory, "sync"))
	if err != nil {
		return 0, err
	}
	e.AddCloser(file)
	samples := make([]time.Duration, 51)
	for i := range samples {
		startTime := time.Now()
		if _, err := file.Write(make([]byte, 4096)); err != nil {
			return 0, err
		}
		if err := file.Sync(); err != nil {
			return 0, err
		}
		samples[i] = time.Since(startTime)
	}
	slices.Sort(samples)
	return samples[len(samples)/2], nil
}
