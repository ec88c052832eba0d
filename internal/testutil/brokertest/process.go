//go:build unix

package brokertest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Process is leat serve running as a child process, with a client for each of its services.
// Its methods may be called from any goroutine, but not concurrently.
type Process struct {
	leatv1.BrokerServiceClient
	leatv1.AdminServiceClient

	Addr, HTTPAddr string
	Conn           *grpc.ClientConn
	// DataDir is the managed Redis's directory, unless the arguments include --data-dir.
	DataDir string

	tb      testing.TB
	binary  string
	args    []string
	logPath string

	mu     sync.Mutex
	cmd    *exec.Cmd
	exited chan struct{}
}

// StartProcess runs leat serve with args on free ports, and returns once it is ready. The
// process is killed when the test ends, and its log is printed if the test failed.
func StartProcess(tb testing.TB, args ...string) *Process {
	tb.Helper()
	dir := tb.TempDir()
	p := &Process{
		tb: tb, binary: BuildBinary(tb), args: args,
		DataDir: filepath.Join(dir, "data"), logPath: filepath.Join(dir, "leat.log"),
	}
	if len(args) > 0 && args[0] == "serve" {
		p.args = args[1:]
	}
	for attempt := 1; ; attempt++ {
		p.Addr, p.HTTPAddr = findFreeAddress(), findFreeAddress()
		err := p.start()
		if err == nil {
			break
		}
		if attempt == 5 || !strings.Contains(err.Error(), "address already in use") {
			tb.Fatal(err)
		}
	}
	tb.Cleanup(p.cleanUp)

	reconnectBackoff := backoff.Config{
		BaseDelay: 10 * time.Millisecond, Multiplier: 1.5, MaxDelay: 100 * time.Millisecond,
	}
	conn, err := grpc.NewClient(p.Addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnectBackoff, MinConnectTimeout: 20 * time.Second}))
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = conn.Close() })
	p.Conn = conn
	p.BrokerServiceClient = leatv1.NewBrokerServiceClient(conn)
	p.AdminServiceClient = leatv1.NewAdminServiceClient(conn)
	return p
}

// findFreeAddress picks a port below the ephemeral range, so that no outgoing connection
// can take it while the broker restarts.
func findFreeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 20000+rand.IntN(10000))
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
}

func (p *Process) start() error {
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	logOffset := len(p.ReadLog())

	cmd := exec.CommandContext(context.Background(), p.binary, slices.Concat([]string{
		"serve", "--listen", p.Addr, "--http-listen", p.HTTPAddr, "--data-dir", p.DataDir,
		"--redis-server", os.Getenv("LEAT_TEST_REDIS"),
	}, p.args)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = processAttributes
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	p.mu.Lock()
	p.cmd, p.exited = cmd, exited
	p.mu.Unlock()

	for deadline := time.After(time.Minute); !readyLogPattern.MatchString(p.ReadLog()[logOffset:]); {
		select {
		case <-exited:
			return fmt.Errorf("leat serve exited with %s:\n%s", cmd.ProcessState, p.ReadLog()[logOffset:])
		case <-deadline:
			p.Kill()
			return fmt.Errorf("leat serve did not log \"ready\" within 1m:\n%s", p.ReadLog()[logOffset:])
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

var (
	readyLogPattern    = regexp.MustCompile(`msg=ready|"msg":"ready"`)
	redisPIDLogPattern = regexp.MustCompile(`the managed Redis is up.*pid"?[=:](\d+)`)
)

// ReadLog returns the output of all runs of the process.
func (p *Process) ReadLog() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func (p *Process) getCurrentRun() (*exec.Cmd, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd, p.exited
}

// PID returns the process id of the latest run.
func (p *Process) PID() int {
	cmd, _ := p.getCurrentRun()
	return cmd.Process.Pid
}

// RedisPID returns the process id of the latest managed Redis, or 0.
func (p *Process) RedisPID() (pid int) {
	for _, match := range redisPIDLogPattern.FindAllStringSubmatch(p.ReadLog(), -1) {
		pid, _ = strconv.Atoi(match[1])
	}
	return pid
}

// Signal sends signal to the process, and returns immediately.
func (p *Process) Signal(signal syscall.Signal) {
	cmd, _ := p.getCurrentRun()
	_ = cmd.Process.Signal(signal)
}

// Wait waits for the process to exit, and returns its exit code.
func (p *Process) Wait() int {
	cmd, exited := p.getCurrentRun()
	<-exited
	return cmd.ProcessState.ExitCode()
}

// Kill sends SIGKILL, and waits for the process to exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Terminate sends SIGTERM and waits for the drain. The test fails unless the
// process exits with code 0.
func (p *Process) Terminate() {
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(); code != 0 {
		p.tb.Errorf("leat serve exited with code %d after SIGTERM, expected 0", code)
	}
}

// Pause suspends the process with SIGSTOP.
func (p *Process) Pause() { p.Signal(syscall.SIGSTOP) }

// Resume continues a paused process with SIGCONT.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Restart kills the process if it is running, and starts it again on the same
// ports and data. It returns once the embedded clients have reconnected.
func (p *Process) Restart() {
	p.Kill()
	if err := p.start(); err != nil {
		p.tb.Error(err)
		return
	}
	// A call that picks the old connection fails despite WaitForReady, so it is retried.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	health := healthv1.NewHealthClient(p.Conn)
	for ctx.Err() == nil {
		if _, err := health.Check(ctx, &healthv1.HealthCheckRequest{}, grpc.WaitForReady(true)); err == nil {
			return
		}
	}
	p.tb.Error("the client did not reconnect within 30s after a restart")
}

func (p *Process) cleanUp() {
	p.Kill()
	if p.tb.Failed() {
		log := p.ReadLog()
		p.tb.Logf("the log of leat serve on %s ends with:\n%s", p.Addr, log[max(0, len(log)-8<<10):])
	}
	// The managed Redis exits asynchronously. Wait for its lock before the test removes the directory.
	if lock, err := os.Open(filepath.Join(p.DataDir, "redis", "redis.lock")); err == nil {
		_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
		_ = lock.Close()
	}
}
