package environment

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	logTailBytes    = 2000
	shutdownTimeout = 30 * time.Second
)

// Process is a running broker.
type Process struct {
	Addr    string
	pid     int
	logPath string
	stop    func()
}

// ReadLogTail returns the end of the broker's output.
func (p *Process) ReadLogTail() string {
	log, _ := os.ReadFile(p.logPath) // the log only adds detail to another error
	return string(log[max(0, len(log)-logTailBytes):])
}

// StartLeat starts `leat serve`. It uses its managed Redis if the spec is Durable, and otherwise one
// that StartRedis starts.
func (e *Environment) StartLeat(ctx context.Context) error {
	args := []string{"serve", "--data-dir", filepath.Join(e.DataDirectory, "leat")}
	if !e.Spec.Durable {
		redisURL, err := e.StartRedis(ctx)
		if err != nil {
			return err
		}
		args = []string{"serve", "--redis", redisURL}
	}
	addr, httpAddr, err := findFreeAddrs(ctx)
	if err != nil {
		return err
	}
	binary := e.LeatPath
	if e.CPUProfilePath != "" {
		binary = e.ProfiledLeatPath
	}
	args = append(args, "--listen", addr, "--http-listen", httpAddr)
	cmd := exec.Command(binary, append(args, e.ServeFlags...)...) //nolint:noctx // Close stops it
	cmd.Env = append(os.Environ(), "BENCH_CPU_PROFILE="+e.CPUProfilePath)
	if redisPath := getRedisBinary(); filepath.IsAbs(redisPath) {
		cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(redisPath)+string(os.PathListSeparator)+os.Getenv("PATH"))
	}
	if err := e.startBroker(ctx, cmd, addr, "http://"+httpAddr+"/readyz"); err != nil {
		return err
	}
	if e.Spec.Durable {
		e.redisPIDs, err = findDescendants(e.Broker.pid)
	}
	return err
}

func getRedisBinary() string { return cmp.Or(os.Getenv("LEAT_TEST_REDIS"), "redis-server") }

// StartNATS starts nats-server with JetStream, and with limits that no run reaches.
func (e *Environment) StartNATS(ctx context.Context) error {
	addr, httpAddr, err := findFreeAddrs(ctx)
	if err != nil {
		return err
	}
	syncSetting := ""
	if e.Spec.Durable {
		syncSetting = "sync_interval: always"
	}
	configPath := filepath.Join(e.DataDirectory, "nats.conf")
	config := fmt.Appendf(nil, `listen: %q
http: %q
max_payload: 2MB
max_pending: 1GB
jetstream {
  store_dir: %q
  max_buffered_msgs: 1000000
  max_buffered_size: 1GB
  %s
}
`, addr, httpAddr, e.DataDirectory, syncSetting)
	if err := os.WriteFile(configPath, config, 0o600); err != nil {
		return err
	}
	cmd := exec.Command(e.NATSPath, "--config", configPath) //nolint:noctx // Close stops it
	return e.startBroker(ctx, cmd, addr, "http://"+httpAddr+"/healthz")
}

// startBroker starts cmd, and waits until readyURL returns 200.
func (e *Environment) startBroker(ctx context.Context, cmd *exec.Cmd, addr, readyURL string) error {
	logFile, err := os.Create(filepath.Join(e.DataDirectory, "broker.log"))
	if err != nil {
		return err
	}
	e.AddCloser(logFile)
	cmd.Stdout = logFile
	cmd.Stderr = logFile
	startTime := time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	e.Broker = &Process{Addr: addr, pid: cmd.Process.Pid, logPath: logFile.Name()}

	ctx, cancel := context.WithCancelCause(ctx)
	exited := make(chan struct{})
	go func() {
		cancel(fmt.Errorf("%s exited: %w", filepath.Base(cmd.Path), cmp.Or(cmd.Wait(), io.EOF)))
		close(exited)
	}()
	e.Broker.stop = func() {
		// A graceful shutdown is needed only to write a profile or to stop a managed Redis.
		if e.CPUProfilePath != "" || e.Spec.Durable {
			_ = cmd.Process.Signal(syscall.SIGTERM)
			select {
			case <-exited:
			case <-time.After(shutdownTimeout):
			}
		}
		_ = cmd.Process.Kill()
		<-exited
	}
	e.AddCleanup(e.Broker.stop)

	err = WaitUntil(ctx, func() (bool, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, readyURL, nil)
		if err != nil {
			return false, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false, nil //nolint:nilerr // the broker is not listening yet
		}
		return response.StatusCode == http.StatusOK, response.Body.Close()
	})
	e.StartupTime = time.Since(startTime)
	return err
}
