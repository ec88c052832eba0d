//go:build unix

package managed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// launchScript starts a subshell that watches the broker, and then executes the server, $1. The subshell
// blocks on descriptor 3, a pipe that closes when the broker exits for any reason; it then stops Redis
// and removes $2, the socket link directory. Unlike a parent-death signal, this also works on macOS.
// Descriptor 4 is the lock that Redis holds.
const launchScript = `umask 077
(
	read -r _ <&3
	kill -TERM $$
	kill -CONT $$
	[ -z "$2" ] || rm -r "$2"
) >/dev/null 2>&1 4>&- &
exec "$1" - 3<&-`

const (
	stopTimeout = 30 * time.Second
	// maxLogTailLines is the number of Redis log lines that an exit error includes.
	maxLogTailLines = 4
)

// inheritedVariables are what the server, or a wrapper script, may need to start. The rest of the
// broker's environment is withheld, because it can contain secrets and can change Redis's behavior.
var inheritedVariables = []string{"PATH", "HOME", "TZ", "LD_LIBRARY_PATH"}

// diskFullPattern matches Redis's log lines about a full disk. For a partial write it logs no errno.
var diskFullPattern = regexp.MustCompile(`(?i)no space left on device|quota exceeded|short write while writing`)

// process is one run of Redis.
type process struct {
	cmd     *exec.Cmd
	serving atomic.Bool
	exited  chan struct{}
	// logTail may be read once exited is closed.
	logTail []string
}

// startProcess starts Redis on the AOF in aofDir, a subdirectory of dir, and waits until it has loaded it.
func startProcess(ctx context.Context, options Options, dir *directory, aofDir string) (*process, error) {
	if err := checkFreeSpace(dir.path); err != nil {
		return nil, err
	}
	if err := repairAOF(filepath.Join(dir.path, aofDir), options.Logger); err != nil {
		return nil, err
	}
	p, err := spawnProcess(options, dir, aofDir)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", options.Program, err)
	}
	for delay := time.Millisecond; !respondsToPing(ctx, dir.getSocketPath()); {
		select {
		case <-ctx.Done():
			p.stop()
			return nil, ctx.Err()
		case <-p.exited:
			return nil, fmt.Errorf("%s exited during startup: %w", options.Program, p.getExitError())
		case <-time.After(delay):
			delay = min(delay+delay/4, 100*time.Millisecond)
		}
	}
	p.serving.Store(true)
	return p, nil
}

func spawnProcess(options Options, dir *directory, aofDir string) (*process, error) {
	watcherReader, watcherWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watcherReader.Close()
	logReader, logWriter, err := os.Pipe()
	if err != nil {
		_ = watcherWriter.Close()
		return nil, err
	}
	defer logWriter.Close()

	//nolint:noctx,gosec // stop shuts the process down gracefully; the operator chooses the program.
	cmd := exec.Command("/bin/sh", "-c", launchScript, "sh", options.Program, dir.socketLinkDir)
	cmd.Dir = dir.path
	cmd.Env = buildEnvironment()
	cmd.Stdin = strings.NewReader(options.buildConfig(aofDir))
	cmd.Stdout, cmd.Stderr = logWriter, logWriter
	cmd.ExtraFiles = []*os.File{watcherReader, dir.redisLock}
	// In its own process group, Redis does not receive the terminal's SIGINT, and serves the broker's drain.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		_ = watcherWriter.Close()
		_ = logReader.Close()
		return nil, err
	}

	p := &process{cmd: cmd, exited: make(chan struct{})}
	logClosed := make(chan struct{})
	go func() {
		defer close(logClosed)
		defer logReader.Close()
		p.forwardLog(logReader, options.Logger)
	}()
	go func() {
		defer close(p.exited)
		defer watcherWriter.Close()
		_ = cmd.Wait()
		p.killGroup() // the subshell, and any child that is rewriting the AOF
		<-logClosed
	}()
	return p, nil
}

func buildEnvironment() []string {
	// Redis exits if its locale is not installed, and Lua compares strings by that locale.
	environment := []string{"LC_ALL=C"}
	for _, name := range inheritedVariables {
		if value, ok := os.LookupEnv(name); ok {
			environment = append(environment, name+"="+value)
		}
	}
	return environment
}

func (p *process) forwardLog(output io.Reader, logger *slog.Logger) {
	for scanner := bufio.NewScanner(output); scanner.Scan(); {
		line := scanner.Text()
		// Redis logs even a normal start and shutdown at its warning level.
		level := slog.LevelDebug
		if p.serving.Load() || strings.Contains(strings.ToLower(line), "warning") {
			level = slog.LevelInfo
		}
		logger.Log(context.Background(), level, "managed Redis log", "line", line)
		p.logTail = append(p.logTail[max(0, len(p.logTail)+1-maxLogTailLines):], line)
	}
}

// respondsToPing reports whether Redis listens on socketPath and has finished loading.
func respondsToPing(ctx context.Context, socketPath string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socketPath)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(conn, "PING\r\n")
	reply, _ := bufio.NewReader(conn).ReadString('\n')
	return reply == "+PONG\r\n"
}

// getExitError returns the exit status and the last log lines of a process that has exited.
func (p *process) getExitError() error {
	details := strings.Join(append([]string{p.cmd.ProcessState.String()}, p.logTail...), "\n")
	if diskFullPattern.MatchString(details) {
		return fmt.Errorf("the disk is full: %s", details)
	}
	return errors.New(details)
}

func (p *process) stop() {
	p.serving.Store(false)
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		p.killGroup()
		<-p.exited
	}
}

func (p *process) killGroup() { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }
